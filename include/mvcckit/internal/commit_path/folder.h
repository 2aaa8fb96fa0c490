// Folds the finish log into the baseline. Every member is lock-free, and any number of callers may
// do the same fold at once.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_FOLDER_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_FOLDER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/internal/commit_path/edition.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

// The `Csns` of a table that keeps none.
struct NoCsns {
  using Stamp = void;  // What `finish` returns.
  static constexpr bool kKeepsRanks = false;

  struct Receipt {
    // The rank of the `finish`, once the baseline has passed its entry.
    static std::uint64_t rank() { return 0; }
  };

  static void check(const auto& /*options*/) {}
  NoCsns(Region& /*region*/, const auto& /*options*/, std::uint64_t /*first_xid*/,
         const auto& /*pins*/) {}

  // Comes before an entry beyond the frontier is filled. Without a receipt it is not.
  static std::optional<Receipt> try_receipt(std::uint64_t /*position*/) { return Receipt(); }

  // A fold calls `note` for each xid, and then `conclude`. Folds overlap, repeat each other, and
  // may stop or die.
  static void note(const Finished& /*one*/) {}
  static void conclude(const auto& /*log*/, const Moment& /*from*/, const Moment& /*to*/) {}
};

template <class Policy, class Csns>
class Folder {
 public:
  Folder(const FinishedXids<Policy>& finished, const Csns& csns)
      : finished_(finished), csns_(csns) {}

  // Folds if the entries from `first` to `end` reach a multiple of the interval. Two callers that
  // do one step only slow each other, so it leaves an earlier caller some steps' time to go on.
  void fold_if_due(std::uint64_t first, std::uint64_t end) const {
    const std::uint64_t interval = finished_.sizes().fold_interval;
    if ((first ^ end) < interval) return;
    const std::uint64_t start = finished_.baseline().position();
    const bool is_late = start + kGrace * interval < end && (first ^ end) >= kGrace * interval;
    if (start < (first & -interval) && !is_late) return;
    fold(end &= -interval);
    for (std::size_t i = 0; i < 2 * kGrace && finished_.log().is_filled(end + interval - 1); ++i)
      fold(end += interval);
  }

  // Moves the baseline to `position`, or as far as the log allows.
  void fold(std::uint64_t position) const {
    while (finished_.baseline().position() < position && fold_step()) {
    }
  }

 private:
  static constexpr std::uint64_t kGrace = 4;  // Steps, as a power of two.

  // A step ends with the `finish` that reaches a multiple of the interval, or with a batch. False
  // if the log does not go that far.
  [[gnu::noinline, gnu::flatten]] bool fold_step() const {
    const auto from = finished_.baseline().view();
    Moment to = from.start;
    typename Edition<Policy>::Eraser eraser(from.edition, from.step, to.xmax);
    const Stop stop = finished_.log().replay(
        to, (to.position | (finished_.sizes().fold_interval - 1)) + 1, [&](const Finished& one) {
          csns_.note(one);
          eraser.add(one.xid);
        });
    if (stop != Stop::kEnd) return stop == Stop::kLapped;
    eraser.conclude();
    csns_.conclude(finished_.log(), from.start, to);
    finished_.baseline().advance(from, to);
    return true;
  }

  const FinishedXids<Policy>& finished_;
  const Csns& csns_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_FOLDER_H_
