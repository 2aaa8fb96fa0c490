// Tells a TransactionManager's parts apart by their members, so that it includes none that it
// lacks.

#ifndef MVCCKIT_INTERNAL_TRANSACTION_PARTS_H_
#define MVCCKIT_INTERNAL_TRANSACTION_PARTS_H_

#include <cstdint>
#include <type_traits>

#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

enum class PartKind : std::uint8_t { kSsi, kQueue, kCommitLog, kUnknown };

template <class Part>
inline constexpr PartKind kKindOf =
    requires { typename Part::Session; }            ? PartKind::kSsi
    : requires(Part& part) { part.waiting_xids(); } ? PartKind::kQueue
    : requires(Part& part) { part.aborted_xids(); } ? PartKind::kCommitLog
                                                    : PartKind::kUnknown;

// Stands for a part that the manager lacks, and for each of that part's types.
struct NoPart {
  using Options = NoOptions;
  using key_type = NoOptions;
  using Session = NoOptions;
  using Worker = NoOptions;
  using Start = NoOptions;

  static void check(NoOptions /*none*/) {}
  static Layout layout(NoOptions /*none*/) { return {}; }
};

template <PartKind kKind, class... Parts>
struct PartOf : std::type_identity<NoPart> {};

template <PartKind kKind, class First, class... Rest>
struct PartOf<kKind, First, Rest...>
    : std::conditional_t<kKindOf<First> == kKind, std::type_identity<First>,
                         PartOf<kKind, Rest...>> {};

template <class Part>
Part place_part(Region& region, const OptionsOf<Part>& options) {
  if constexpr (std::is_same_v<Part, NoPart>) {
    return {};
  } else {
    return Placer<Part>::within(region, options);
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TRANSACTION_PARTS_H_
