// Two doctors are on call. Each sees that the other is, and signs off.

#ifndef MVCCKIT_EXAMPLES_DEMO_WRITE_SKEW_H_
#define MVCCKIT_EXAMPLES_DEMO_WRITE_SKEW_H_

#include <ostream>

namespace demo {

// Plays the scene at two levels. True if only the serializable one keeps a doctor on call.
bool show_write_skew(std::ostream& out);

}  // namespace demo

#endif  // MVCCKIT_EXAMPLES_DEMO_WRITE_SKEW_H_
