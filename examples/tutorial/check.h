// An assertion that also holds in optimised builds.

#ifndef MVCCKIT_EXAMPLES_TUTORIAL_CHECK_H_
#define MVCCKIT_EXAMPLES_TUTORIAL_CHECK_H_

#include <cstdio>
#include <cstdlib>

#define CHECK(condition) tutorial::check(condition, #condition, __FILE__, __LINE__)

namespace tutorial {

inline void check(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: CHECK(%s) failed\n", file, line, condition);
  std::abort();
}

}  // namespace tutorial

#endif  // MVCCKIT_EXAMPLES_TUTORIAL_CHECK_H_
