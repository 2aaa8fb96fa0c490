// The library's version, for the preprocessor and as text.
//
//   #if MVCCKIT_VERSION >= 10203  // 1.2.3 or later
//
// docs/guide/building.md says what later releases keep. CMake and `tools/dev dist` read the three
// numbers from here; MODULE.bazel repeats them, and `tools/dev test packages` compares.

#ifndef MVCCKIT_VERSION_H_
#define MVCCKIT_VERSION_H_

// The first number of the version: the 1 in 1.2.3.
#define MVCCKIT_VERSION_MAJOR 0
// The second number of the version: the 2 in 1.2.3.
#define MVCCKIT_VERSION_MINOR 3
// The third number of the version: the 3 in 1.2.3.
#define MVCCKIT_VERSION_PATCH 0

// The whole version as one number for comparisons: 10203 for 1.2.3.
#define MVCCKIT_VERSION \
  (MVCCKIT_VERSION_MAJOR * 10000 + MVCCKIT_VERSION_MINOR * 100 + MVCCKIT_VERSION_PATCH)

// Two steps, so that the numbers are quoted and not their names.
#define MVCCKIT_INTERNAL_QUOTE(x, y, z) #x "." #y "." #z
#define MVCCKIT_INTERNAL_DOTTED(x, y, z) MVCCKIT_INTERNAL_QUOTE(x, y, z)

namespace mvcckit {

// The version as text, such as "1.2.3".
inline constexpr char kVersion[] =
    MVCCKIT_INTERNAL_DOTTED(MVCCKIT_VERSION_MAJOR, MVCCKIT_VERSION_MINOR, MVCCKIT_VERSION_PATCH);

}  // namespace mvcckit

#undef MVCCKIT_INTERNAL_DOTTED
#undef MVCCKIT_INTERNAL_QUOTE

#endif  // MVCCKIT_VERSION_H_
