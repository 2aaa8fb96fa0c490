// Runs interleaved transactions on the store, from lines such as "a put 1 10". The README.md
// beside this file has the format.

#ifndef MVCCKIT_EXAMPLES_ISOLATION_STEPS_H_
#define MVCCKIT_EXAMPLES_ISOLATION_STEPS_H_

#include <cstddef>
#include <istream>
#include <optional>
#include <ostream>
#include <string>

#include "mvcckit/predicate_lock_types.h"

namespace isolation {

// Prints each step with its result. Stops at the first wrong line, and returns its number and
// cause.
std::optional<std::string> run_steps(std::istream& in, std::ostream& out,
                                     std::size_t max_open = 1024,
                                     const mvcckit::PredicateLockOptions& locks = {});

}  // namespace isolation

#endif  // MVCCKIT_EXAMPLES_ISOLATION_STEPS_H_
