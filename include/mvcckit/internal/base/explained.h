// Makes the first error for a wrong template argument a sentence, not a list of unmet requirements.
// It does the same for a wrong standard.
//
// Class templates are constrained by `Name`, which holds where `Concept` does and is a compile
// error elsewhere. To test a type, use `Concept`.

#ifndef MVCCKIT_INTERNAL_BASE_EXPLAINED_H_
#define MVCCKIT_INTERNAL_BASE_EXPLAINED_H_

#if __cplusplus < 202002L
#error "mvcckit needs C++20: compile with -std=c++20 or later"
#endif

#define MVCCKIT_INTERNAL_EXPLAINED(Name, Concept, message) \
  namespace internal {                                     \
  template <bool kHolds>                                   \
  struct Name##Check {                                     \
    static_assert(kHolds, "mvcckit: " message);            \
    static constexpr bool kValue = kHolds;                 \
  };                                                       \
  template <class T>                                       \
  concept Name = Name##Check<Concept<T>>::kValue;          \
  }

#endif  // MVCCKIT_INTERNAL_BASE_EXPLAINED_H_
