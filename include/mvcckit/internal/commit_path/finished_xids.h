// Which xids have finished, for those who only ask: the latest baseline, and the tail of the
// finish log after it. Every member is lock-free, and writes nothing shared.
//
// A read starts again only if the log, or the baseline's buffer, is reused while it runs.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_FINISHED_XIDS_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_FINISHED_XIDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/commit_path/baseline.h"
#include "mvcckit/internal/commit_path/editions.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/snapshot_builder.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

// Tells whether a snapshot is still current: it is for as long as `word` has `value`. That word is
// the entry at the snapshot's frontier.
template <class Policy>
struct FrontierWatch {
  const AtomicU64<Policy>* word;
  std::uint64_t value;
  Moment frontier;  // At position zero if there is no snapshot.
};

template <class Policy>
class FinishedXids {
 public:
  FinishedXids(Region& region, const TableSizes& sizes)
      : sizes_(sizes), log_(region, sizes), baselines_(region, Baseline<Policy>::capacity(sizes)) {}

  const TableSizes& sizes() const { return sizes_; }
  const FinishLog<Policy>& log() const { return log_; }
  const Editions<Policy>& baselines() const { return baselines_; }

  Baseline<Policy> baseline() const { return Baseline<Policy>::latest(baselines_); }

  // Moves `at` from a baseline's `start` to the frontier. False if the caller must start again.
  bool replay_tail(Moment& at, auto visit) const {
    return log_.replay(at, at.position + sizes_.log + 1, visit) == Stop::kEmpty;
  }

  [[gnu::flatten]] Moment frontier() const {
    for (;;) {
      Moment at = baseline().start();
      if (replay_tail(at, [](const Finished&) {})) return at;
    }
  }

  // Whether `xid` has finished, and its rank if the tail has that, or else zero.
  [[gnu::flatten]] std::optional<std::uint64_t> find(std::uint64_t xid) const {
    for (;;) {
      Baseline<Policy> from = baseline();
      const bool is_folded = from.has_finished(xid);
      if (!from.is_intact()) continue;
      if (is_folded) return 0;
      std::uint64_t rank = 0;
      Moment at = from.start();
      if (!replay_tail(at, [&](const Finished& one) { rank = one.xid == xid ? one.rank : rank; }))
        continue;
      return rank != 0 ? std::optional(rank) : std::nullopt;
    }
  }

  // The same, but it may miss the tail, and so is quicker.
  bool is_folded(std::uint64_t xid) const { return (unfolded(xid / 64) & bit_of(xid)) == 0; }

  // Has a bit for each xid of `word` that the latest baseline does not count as finished.
  std::uint64_t unfolded(std::uint64_t word) const {
    for (;;) {
      Baseline<Policy> from = baseline();
      if (const std::uint64_t bits = from.unfinished(word); from.is_intact()) return bits;
    }
  }

  // The oldest xid that has not finished, whether or not it has begun.
  std::uint64_t oldest_unfinished() const {
    for (;;) {
      if (const std::optional<std::uint64_t> oldest = try_oldest_unfinished()) return *oldest;
    }
  }

  // Makes `snapshot` a copy of the state at the frontier, and returns that. Nothing is pinned.
  Moment copy_to(Snapshot<>& snapshot) const {
    Moment at;
    SnapshotBuilder::build(snapshot,
                           [&](SnapshotBuilder& builder) { return (at = fill(builder, {})).xmax; });
    return at;
  }

  // Whether `at` is at least as new as the latest baseline.
  bool is_recent(const Moment& at) const {
    return at.position >= Editions<Policy>::number_of(baselines_.latest());
  }

  // Gives `builder` the state at the frontier, and returns that. It has the state at `last`
  // already.
  Moment fill(SnapshotBuilder& builder, const Moment& last) const {
    const auto remove = [&](const Finished& one) { builder.remove(one.xid); };
    if (is_recent(last)) {
      builder.resume(last.xmax);
      // Only a new copy drops the words that have become empty, so one is made now and then.
      if (Moment at = last; replay_tail(at, remove) && at.xmax / 256 == last.xmax / 256) return at;
    }
    for (;;) {
      Baseline<Policy> from = baseline();
      if (!copy(from, from.end(), builder)) continue;
      if (Moment at = from.start(); replay_tail(at, remove)) return at;
    }
  }

  // Starts `builder` with the words of `from` before `end`. False if the caller must start again.
  static bool copy(const Baseline<Policy>& from, std::uint64_t end, SnapshotBuilder& builder) {
    std::uint64_t* const out = builder.start(from.base(), end);
    const auto count = static_cast<std::size_t>(end - from.base());
    // The reader's copy is often cold, and asking for all its lines at once overlaps the misses.
    for (std::size_t i = 8; i < count; i += 8) __builtin_prefetch(out + i, 1);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) out[i] = from.dense(from.base() + i);
    from.for_each_old([&](std::uint64_t word, std::uint64_t bits) {
      builder.add_old(word, bits);
      return true;
    });
    return from.is_intact();
  }

  // Never matches, since no entry has all its bits set.
  FrontierWatch<Policy> first_watch() const { return {&log_.entry(0), ~std::uint64_t{0}, {}}; }

  // What changes as soon as the state is no longer that at `frontier`.
  FrontierWatch<Policy> watch(const Moment& frontier) const {
    const AtomicU64<Policy>& entry = log_.entry(frontier.position);
    const std::uint64_t value = entry.load(std::memory_order_relaxed);
    // A filled entry never has the value of an empty one.
    return {&entry, log_.is_empty(frontier.position, value) ? value : ~value, frontier};
  }

 private:
  std::optional<std::uint64_t> try_oldest_unfinished() const {
    Baseline<Policy> from = baseline();
    std::optional<std::uint64_t> oldest;
    bool is_lapped = false;
    const auto passes = [&](std::uint64_t word, std::uint64_t bits) {
      Moment at = from.start();
      is_lapped = !replay_tail(at, WordVisitor{word, bits});
      if (bits != 0) oldest = word * 64 + lowest_bit(bits);
      return !is_lapped && !oldest;
    };
    from.for_each_old(passes);
    for (std::uint64_t word = from.base(); !is_lapped && !oldest; ++word) {
      const std::uint64_t bits = word < from.end() ? from.dense(word) : ~std::uint64_t{0};
      if (bits != 0) passes(word, bits);
    }
    return !is_lapped && from.is_intact() ? oldest : std::nullopt;
  }

  TableSizes sizes_;
  FinishLog<Policy> log_;
  Editions<Policy> baselines_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_FINISHED_XIDS_H_
