// Makes commits visible in the order of their log records, and only once those are durable.
//
//   TransactionTable<> table({.last_lsn = Lsn{0}});
//   CommitQueue<> queue;
//
//   const Lsn lsn = log.reserve(record);      // a committer
//   if (!queue.enqueue(xids, lsn)) return give_up(lsn);
//   log.write(lsn, record);
//   return queue.wait(table, lsn, timeout);
//
//   log.sync(end) ? queue.flushed(table, end) : queue.fail();  // whoever flushes
//
// Every snapshot then shows a prefix of the log, on the primary as on each replica. The queue knows
// nothing of files or records. Its one rule is that a commit is enqueued before the log can be
// flushed past its record, and that the flusher sees this, as it does through a latch on the log.
//
// Once its record is written, a committer has nothing left to do, so it may stall or die. So may a
// flusher, whose work the next flusher finishes, or a waiter after 50 ms. Every member is safe from
// many threads at once, and processes can share a queue. One queue goes with one table.

#ifndef MVCCKIT_COMMIT_QUEUE_H_
#define MVCCKIT_COMMIT_QUEUE_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/signal.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/parts/queued_xids.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"

namespace mvcckit {

// The limit of a CommitQueue. A value outside its range is a misuse.
struct CommitQueueOptions {
  // How many xids can wait for a flush, subxids included. From 1 to 2^23. Each takes 32 bytes.
  std::size_t capacity = kDefaultMaxRunning;
};

// How far a queued commit has come.
enum class CommitStatus {
  kCommitted,  // The commit is durable, and every new snapshot includes it.
  kWaiting,    // The timeout has passed. The commit will be visible once the log is flushed.
  kInDoubt,    // The log has failed. The commit is not visible, and recovery decides its fate.
};

// The commits that wait for a flush of the log. Every member is safe from many threads at once, and
// processes can share a queue. It cannot be copied or moved. Pass the same table to every call.
// `Policy` chooses the 64-bit atomics. `Futex` is for the library's own tests, and programs leave
// it out.
template <internal::PolicyArgument Policy = DefaultPolicy, class Futex = internal::Futex>
class CommitQueue {
 public:
  // Makes an empty queue on the heap.
  explicit CommitQueue(const CommitQueueOptions& options = {})
      : CommitQueue(internal::Placer<CommitQueue>::on_heap(options), options) {}
  // A part cannot be copied or moved. `volatile` keeps `CommitQueue part({})` from being ambiguous.
  CommitQueue(const volatile CommitQueue&) = delete;

  // Queues the commit of a transaction whose commit record will be at `lsn`. `xids` lists all of
  // the transaction's running xids. Calls may come in any order, but it is a misuse if `flushed`
  // has already reached `lsn`, or if another commit has it. Calls that overlap may miss the latter.
  // It fails with kFull if the xids do not fit in `capacity` beside those that wait, that a flusher
  // is still finishing or that other calls are queuing, and with kLogFailed after `fail`. The
  // engine must then write no commit record at `lsn`. Lock-free.
  Result<> enqueue(internal::WideXids xids, Lsn lsn) {
    check_unflushed("enqueue", lsn);
    check_unique(lsn);
    if (has_failed()) return Error{Error::kLogFailed, "a flush of the log has failed"};
    const auto done = [this] { return internal::acquired(ends_->finished); };
    if (queued_.add(number(lsn), xids, done)) return std::monostate();
    withdraw(lsn);
    return Error{Error::kFull, "the commit queue is full of xids that wait for a flush"};
  }
  Result<> enqueue(std::initializer_list<internal::WideXid> xids, Lsn lsn) {
    return enqueue(absl::InlinedVector<std::uint64_t, 64>(xids.begin(), xids.end()), lsn);
  }

  // Takes back the commit at `lsn`, if there is one, so that its transaction can abort. Call it
  // when the engine gives that record up, as after its committer has died, and before the log can
  // be flushed past the record. A ScopedTransaction calls it itself if its record is not written.
  // It is a misuse if `flushed` has already reached `lsn`. Lock-free.
  void withdraw(Lsn lsn) {
    check_unflushed("withdraw", lsn);
    queued_.remove(number(lsn));
    queued_.rewind(internal::acquired(ends_->finished));
  }

  // Reports that the log is durable up to `lsn`. It finishes every queued commit up to `lsn` in one
  // instant, and wakes their waiters. After `fail` it finishes no further commit. It is a misuse if
  // the table follows no log, if a queued xid is not running, or if a queued LSN is not after the
  // table's last commit. It can wait as the table's `finish` does.
  //
  // `finished(xids)` is called after each batch that this call finishes, as to notify XidWaiters.
  template <std::invocable<std::span<const std::uint64_t>> Finished = internal::Ignore>
  void flushed(AnyTable auto& table, Lsn lsn, const Finished& finished = {}) {
    if (!table.core().follows_log())
      internal::misuse("CommitQueue: the table was made without last_lsn");
    internal::check_range("flushed", "lsn", number(lsn), 0, internal::kMaxLsn);
    internal::raise(ends_->durable, number(lsn));
    finish_up_to(table.core(), internal::acquired(ends_->durable) & ~kFailed, finished);
  }

  // Reports that a flush has failed, which a later flush cannot be trusted to repair. No commit
  // that was not yet durable becomes visible. The xids of such commits stay running, their waiters
  // get kInDoubt, and the engine must restart and recover. Lock-free.
  void fail() {
    std::uint64_t seen = ends_->durable.load(std::memory_order_relaxed);
    while (!ends_->durable.compare_exchange_weak(seen, seen | kFailed, std::memory_order_relaxed)) {
    }
    signal_->notify();
  }

  // Waits until the log is durable up to `lsn` and every commit up to there is visible, or until
  // `timeout` passes or the log fails, and returns which happened. The result says nothing of a
  // commit that `enqueue` rejected or that was withdrawn. With a timeout of zero, less or NaN it
  // does not wait for a flush, and an infinite one never passes. The call may finish a stalled
  // flusher's work, and then acts as `flushed` does. Blocking.
  template <std::invocable<std::span<const std::uint64_t>> Finished = internal::Ignore>
  [[nodiscard]] CommitStatus wait(AnyTable auto& table, Lsn lsn,
                                  std::chrono::duration<double> timeout,
                                  const Finished& finished = {}) {
    using internal::Seconds;
    const auto is_done = [&] { return internal::acquired(ends_->finished) >= number(lsn); };
    if (is_done()) return CommitStatus::kCommitted;
    for (int spins = Futex::kSpins; spins > 0 && timeout > Seconds::zero(); --spins) {
      Futex::pause();
      if (is_done()) return CommitStatus::kCommitted;
    }
    const auto start = std::chrono::steady_clock::now();
    for (Seconds left = timeout;;) {
      signal_->wait(std::min(left, kPatience), [&] { return is_done() || has_failed(); });
      if (is_done()) return CommitStatus::kCommitted;
      const std::uint64_t durable = internal::acquired(ends_->durable);
      if ((durable & ~kFailed) >= number(lsn)) {
        finish_up_to(table.core(), durable & ~kFailed, finished);
        return CommitStatus::kCommitted;
      }
      if (durable >= kFailed) return CommitStatus::kInDoubt;
      left = timeout - (std::chrono::steady_clock::now() - start);
      if (!(left > Seconds::zero())) return CommitStatus::kWaiting;
    }
  }

  // Returns the xids that wait for a flush, in no certain order. One that finishes during the call
  // may be left out. Lock-free, apart from allocation.
  [[nodiscard]] std::vector<std::uint64_t> waiting_xids() const {
    std::vector<std::uint64_t> xids;
    queued_.scan(internal::acquired(ends_->finished), internal::kMaxLsn,
                 [&](const internal::QueuedXid& one) { xids.push_back(one.xid); });
    return xids;
  }

 private:
  friend struct internal::Placer<CommitQueue>;
  using Options = CommitQueueOptions;
  using Word = AtomicU64<Policy>;

  // How long a waiter sleeps before it looks whether the flusher has stopped halfway.
  static constexpr internal::Seconds kPatience{0.05};

  static constexpr std::size_t kMostClasses = 1024;
  static constexpr std::uint64_t kFailed = internal::kMaxLsn + 1;

  // Who sees an end sees the entries or finishes before it.
  struct Ends {
    Word durable;   // An LSN. Once kFailed has been added, nothing can raise it.
    Word finished;  // Every commit up to this LSN is visible.
  };

  static void check(const Options& options) {
    internal::check_range("CommitQueueOptions", "capacity", options.capacity, 1, 1U << 23);
  }

  static internal::Layout layout(const Options& options) {
    return internal::Layout{"CommitQueue", {{"capacity", options.capacity}}}.with_policy<Policy>();
  }

  CommitQueue(internal::Region region, const Options& options)
      : region_(std::move(region)),
        ends_(region_.place<Ends>().data()),
        signal_(region_.place<internal::Signal<Futex>>().data()),
        highest_(region_.place<Word>(std::min(std::bit_floor(options.capacity), kMostClasses))),
        queued_(region_, options.capacity) {}

  static std::uint64_t number(Lsn lsn) { return static_cast<std::uint64_t>(lsn); }

  bool has_failed() const { return ends_->durable.load(std::memory_order_relaxed) >= kFailed; }

  void check_unflushed(const char* call, Lsn lsn) const {
    const std::uint64_t durable = ends_->durable.load(std::memory_order_relaxed) & ~kFailed;
    internal::check_range(call, "lsn", number(lsn), durable + 1, internal::kMaxLsn);
  }

  // Only an LSN that is not the highest of its class needs a search.
  void check_unique(Lsn lsn) {
    Word& highest =
        highest_[static_cast<std::size_t>(internal::scramble(number(lsn))) & (highest_.size() - 1)];
    if (highest.load(std::memory_order_relaxed) < number(lsn)) [[likely]] {
      return highest.store(number(lsn), std::memory_order_relaxed);
    }
    queued_.scan(internal::acquired(ends_->finished), number(lsn),
                 [=](const internal::QueuedXid& one) {
                   if (one.lsn == number(lsn))
                     internal::misuse("enqueue: another commit has the LSN %" PRIu64, one.lsn);
                 });
  }

  // Any number of callers may do the same work at once. The table lets one of them succeed.
  void finish_up_to(auto& core, std::uint64_t durable, const auto& finished) {
    while (!try_finish_up_to(core, durable, finished)) {
    }
    internal::raise(ends_->finished, durable);
    signal_->notify();
    queued_.rewind(durable);
  }

  bool try_finish_up_to(auto& core, std::uint64_t durable, const auto& finished) {
    const std::uint64_t freed = internal::acquired(ends_->finished);
    const std::uint64_t done = number(core.lsn_at(core.now()));
    absl::InlinedVector<std::uint64_t, 128> xids;
    std::uint64_t last = 0;
    std::uint64_t stale = 0;  // An LSN that the table had passed when its xid was enqueued.
    queued_.scan(freed, durable, [&](const internal::QueuedXid& one) {
      if (one.lsn <= done) return void(stale = core.is_running(one.xid) ? one.lsn : stale);
      xids.push_back(one.xid);
      last = std::max(last, one.lsn);
    });
    if (stale != 0) {
      queued_.remove(stale);
      internal::misuse("CommitQueue: a commit has the LSN %" PRIu64
                       ", but the table is at %" PRIu64,
                       stale, done);
    }
    if (xids.empty()) return true;
    const std::optional<internal::BadCommit> fault = core.commit_at(xids, Lsn{last}, Lsn{done});
    if (!fault) return finished(std::span<const std::uint64_t>(xids)), true;
    if (core.lsn_at(core.now()) != Lsn{done}) return false;
    // The commit goes first, so that the others can finish if the handler lets the process live.
    queued_.scan(freed, durable, [&](const internal::QueuedXid& one) {
      if (one.xid == fault->xid) stale = std::max(stale, one.lsn);
    });
    queued_.remove(stale);
    internal::misuse("CommitQueue: xid %" PRIu64 " %s", fault->xid, fault->problem);
  }

  internal::Region region_;
  Ends* ends_;
  internal::Signal<Futex>* signal_;
  std::span<Word> highest_;  // For each class of LSNs, the highest that has been enqueued.
  internal::QueuedXids<Policy> queued_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_COMMIT_QUEUE_H_
