// Which finished xids aborted, for an engine that leaves aborted versions in place.
//
//   if (!log.has_room_for(xid)) ...              // after `begin`, before the first write
//   log.mark_aborted(xid); table.finish(xid);    // an abort; a commit only finishes
//   if (log.visible(*snapshot, row.xid)) ...
//   log.truncate(oldest_xid_on_any_row);
//
// It is a ring of bits, one for each xid, and is not persistent. Whoever learns from a table that
// an xid has finished sees a mark that was made before that `finish`. Members are safe from many
// threads at once, but only one may truncate at a time.

#ifndef MVCCKIT_COMMIT_LOG_H_
#define MVCCKIT_COMMIT_LOG_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

struct CommitLogOptions {
  // The log has room for this many xids, from the last multiple of 64 up to the oldest. From 1 to
  // 2^32. It is rounded up to a power of two, and to 64.
  std::uint64_t capacity = std::uint64_t{1} << 26;

  // Earlier xids count as committed. After a restart it is not the table's `first_xid`, but the
  // last argument of `truncate`; then mark the aborts again, and the xids that the crash cut off.
  std::uint64_t oldest_xid = 1;
};

template <internal::PolicyArgument Policy = DefaultPolicy>
class CommitLog {
  using Word = AtomicU64<Policy>;

 public:
  explicit CommitLog(const CommitLogOptions& options = {})
      : CommitLog(internal::Region(bytes_for(options)), options) {}
  // A part cannot be copied or moved. `volatile` keeps `CommitLog part({})` from being ambiguous.
  CommitLog(const volatile CommitLog&) = delete;

  // Whether `xid` can be marked. If a new one cannot, it must write nothing until a `truncate` has
  // made room. So no running xid, prepared ones included, can be more than `capacity` old.
  // Wait-free.
  [[nodiscard]] bool has_room_for(internal::WideXid xid) const {
    return is_before_end(xid) && xid >= oldest();
  }

  // It is a misuse if there is no room for `xid`, or it has been truncated. Lock-free.
  void mark_aborted(internal::WideXid xid) {
    if (!has_room_for(xid)) {
      internal::misuse("CommitLog: xid %" PRIu64 " %s", std::uint64_t{xid},
                       xid < oldest() ? "has been truncated" : "does not fit; ask has_room_for");
    }
    Word& word = word_at(xid / 64);
    std::uint64_t bits = word.load(std::memory_order_relaxed);
    // Pairs with the acquire in `is_own_mark`: who sees it sees the truncation that made room.
    while (!word.compare_exchange_weak(bits, bits | bit(xid), std::memory_order_release)) {
    }
  }

  // Whether `xid` has been marked and not truncated. Wait-free, and mostly one load.
  [[nodiscard]] bool aborted(internal::WideXid xid) const {
    return (word_at(xid / 64).load(std::memory_order_relaxed) & bit(xid)) != 0 && is_own_mark(xid);
  }

  // Whether `xid` had committed when the snapshot was taken. Wait-free.
  [[nodiscard]] bool visible(const auto& snapshot, internal::WideXid xid) const {
    static_assert(sizeof(snapshot.xmin()) == 8,
                  "mvcckit: CommitLog needs snapshots of 64-bit xids");
    return snapshot.had_finished(xid) && !aborted(xid);
  }

  // Forgets the xids below `xid`, which then count as committed. They must all have finished, and
  // no reader may still ask about a version that an aborted one wrote. Never goes back. Linear in
  // how far it moves, up to the capacity.
  void truncate(internal::WideXid xid) {
    xid = std::max<std::uint64_t>(xid, oldest());
    head_->oldest.store(xid, std::memory_order_relaxed);
    const std::uint64_t end = xid / 64 + mask_ + 1;
    const std::uint64_t old_end = head_->end_word.load(std::memory_order_relaxed);
    for (std::uint64_t word = std::max<std::uint64_t>(old_end, xid / 64); word < end; ++word) {
      word_at(word).store(0, std::memory_order_relaxed);
    }
    // Pairs with the acquire in `is_before_end`.
    head_->end_word.store(end, std::memory_order_release);
  }

  // The oldest xid that has not been truncated. Wait-free.
  [[nodiscard]] std::uint64_t oldest() const {
    return head_->oldest.load(std::memory_order_relaxed);
  }

 private:
  friend struct internal::Sharing<CommitLog>;
  using Options = CommitLogOptions;
  static constexpr bool kWorksReadOnly = !Policy::kLoadsWrite;

  struct Head {
    Word oldest;
    Word end_word;  // Words are numbered by xid / 64.
  };

  static std::size_t words_for(const Options& options) {
    internal::check_range("CommitLogOptions", "capacity", options.capacity, 1, 1ULL << 32);
    internal::check_range("CommitLogOptions", "oldest_xid", options.oldest_xid, 0, 1ULL << 63);
    return static_cast<std::size_t>(std::bit_ceil((options.capacity + 63) / 64));
  }

  static std::size_t bytes_for(const Options& options) {
    return internal::Region::bytes_for<Head>() +
           internal::Region::bytes_for<Word>(words_for(options));
  }

  static internal::Layout layout(const Options& options) {
    return internal::Layout{"CommitLog", bytes_for(options), {{"capacity", options.capacity}}}
        .with_policy<Policy>();
  }

  CommitLog(internal::Region region, const Options& options)
      : region_(std::move(region)),
        head_(region_.place<Head>().data()),
        words_(region_.place<Word>(words_for(options)).data()),
        mask_(words_for(options) - 1) {
    if (!region_.is_new()) return;
    head_->oldest.store(options.oldest_xid, std::memory_order_relaxed);
    head_->end_word.store(options.oldest_xid / 64 + mask_ + 1, std::memory_order_relaxed);
  }

  static std::uint64_t bit(std::uint64_t xid) { return std::uint64_t{1} << xid % 64; }
  Word& word_at(std::uint64_t word) const { return words_[word & mask_]; }

  bool is_before_end(std::uint64_t xid) const {
    // Pairs with the release in `truncate`: the xid's word has been cleared.
    return xid / 64 < head_->end_word.load(std::memory_order_acquire);
  }

  // A bit may be of an earlier lap until there is room, and of a later one after truncation.
  [[gnu::noinline]] bool is_own_mark(std::uint64_t xid) const {
    if (!is_before_end(xid)) return false;
    // Pairs with the release in `mark_aborted`.
    const std::uint64_t bits = word_at(xid / 64).load(std::memory_order_acquire);
    return (bits & bit(xid)) != 0 && xid >= oldest();
  }

  internal::Region region_;
  Head* head_;
  Word* words_;
  std::uint64_t mask_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_COMMIT_LOG_H_
