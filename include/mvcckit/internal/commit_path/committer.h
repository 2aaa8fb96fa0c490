// Finishes xids: writes them to the finish log, and now and then folds the log into a baseline.
//
// A caller may stop or die at any instruction. Its `finish` has then happened wholly or not at all,
// and the others go on. docs/design/commit_path.md has the design.
//
// `Csns` is told what each fold finds, and holds a receipt for a `finish` that must learn its
// rank. NoCsns shows the interface.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_COMMITTER_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_COMMITTER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/commit_path/baseline.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/commit_path/tickets.h"
#include "mvcckit/internal/commit_path/xid_counter.h"
#include "mvcckit/internal/shared_memory/buffers.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

// The `Csns` of a table that keeps none.
struct NoCsns {
  using Stamp = void;  // What `finish` returns.
  static constexpr bool kHasReceipts = false;

  struct Receipt {
    // The rank of the `finish`, once a baseline has passed its entry.
    static std::uint64_t rank() { return 0; }
  };

  static void check(const auto& /*options*/) {}
  NoCsns(Region& /*region*/, const auto& /*options*/, std::uint64_t /*first_xid*/,
         const auto& /*pins*/) {}

  // Comes before an entry beyond the frontier is filled. Without a receipt it is not.
  static std::optional<Receipt> try_receipt(std::uint64_t /*position*/) { return Receipt(); }

  // Returns what a fold calls for each xid. Folds overlap, repeat each other, and may stop or die.
  static auto start_fold(const Moment& /*from*/, const Moment& /*to*/) {
    return [](const Finished& /*one*/) {};
  }
};

// How an attempt to finish some xids has ended.
struct Outcome {
  std::uint64_t rank = 0;
  const char* problem = nullptr;  // What is wrong with `xid`, if anything.
  std::uint64_t xid = 0;
};

// How a `finish` changes the log CSN of a table that follows a log.
struct LogCsnChange {
  std::uint64_t to = 0;    // Zero leaves the log CSN as it is.
  std::uint64_t from = 0;  // Unless it is zero, the `finish` fails at any other log CSN.
};

template <class Policy, class Lock, class Csns>
class Committer {
  using Log = FinishLog<Policy>;
  using Xids = std::span<const std::uint64_t>;
  using BaselineWriters = typename Editions<Policy>::template Writers<Lock>;
  using BatchWriters = BufferWriters<Policy, Lock, Log::kBatches>;

 public:
  Committer(Region& region, const TableStart& start, const FinishedXids<Policy>& finished,
            const XidCounter<Policy>& counter, const Csns& csns)
      : finished_(finished),
        counter_(counter),
        csns_(csns),
        baseline_writers_(region, finished.baselines().buffers()),
        batch_writers_(region, finished.log().batches()),
        sorting_room_(region.reserve<std::uint64_t>(Log::kBatches * sizes().max_running)),
        tickets_(region, sizes()) {
    if (!region.is_new()) return;
    finished.baselines().advance(baseline_writers_, sizes().log, true, [&](auto& draft) {
      return Baseline<Policy>::write_first(draft, sizes().log, start);
    });
  }

  // Both return the rank, or garbage if `Csns` gives no receipts.

  // The usual course of `append`, in a tenth of the instructions.
  [[gnu::flatten]] std::uint64_t finish(std::uint64_t xid) const {
    Baseline<Policy> from = finished_.baseline();
    Moment start = from.start();
    if (tickets_.is_crowded(start.position) || from.has_finished(xid) || !from.is_intact() ||
        !Log::is_near(xid, start)) [[unlikely]] {
      return finish_slowly(xid);
    }
    bool has_later = false;
    const std::uint64_t place = log().pass_others(start.position, xid, has_later);
    if (!(has_later | (xid < start.xmax) || xid < counter_.next()) ||
        place >= start.position + sizes().log || !log().fill(place, Log::kXid, xid)) [[unlikely]] {
      return finish_slowly(xid);
    }
    fold_if_due(place, place + 1, start.running());
    return start.rank + (place + 1 - start.position);
  }

  // There are from 1 to `max_running` xids.
  [[gnu::noinline]] std::uint64_t finish(Xids xids) const {
    const Outcome outcome = try_finish(xids, {});
    if (outcome.problem != nullptr) {
      misuse("finish: xid %" PRIu64 " %s", outcome.xid, outcome.problem);
    }
    return outcome.rank;
  }

  // The same, but it returns a misuse and has then changed nothing. A call that changes the log CSN
  // draws no ticket, so of those that race with the same `change.from`, at most one succeeds.
  Outcome try_finish(Xids xids, LogCsnChange change) const {
    if (xids.size() > sizes().max_running) return {0, "is among too many", xids.back()};
    Outcome outcome{.problem = kTooFar};
    if (xids.size() <= std::max<std::size_t>(sizes().max_group, change.to == 0)) {
      std::array<std::uint64_t, 64> room;
      outcome = append(sorted(xids, room.data()), change, std::nullopt);
    }
    return outcome.problem == kTooFar ? append_batch(xids, change) : outcome;
  }

  // Makes every `finish` that has filled an entry behind a gap take effect. False if there can be
  // none.
  [[gnu::noinline]] bool close_gaps() const {
    const std::uint64_t end = tickets_.end();
    Moment at = finished_.baseline().start();
    if (end <= at.position) return false;
    await(at, std::min(end, at.position + sizes().log), [](const Finished&) {});
    return true;
  }

  // The same, and then it folds the log up to the frontier.
  [[gnu::noinline]] void settle() const {
    close_gaps();
    fold(finished_.frontier().position, /*waits=*/true);
  }

 private:
  static constexpr char kTooFar[] = "needs a batch";
  static constexpr char kFinished[] = "has already finished";

  const TableSizes& sizes() const { return finished_.sizes(); }
  const Log& log() const { return finished_.log(); }

  static Xids sorted(Xids xids, std::uint64_t* room) {
    if (std::ranges::is_sorted(xids)) return xids;
    std::sort(room, std::ranges::copy(xids, room).out);
    return {room, xids.size()};
  }

  [[gnu::noinline]] std::uint64_t finish_slowly(std::uint64_t xid) const {
    return finish(Xids(&xid, 1));
  }

  Outcome append_batch(Xids xids, LogCsnChange change) const {
    auto draft = *batch_writers_.take(0, Log::kBatches, /*waits=*/true);
    // The buffer's last writer may have died with its entry in the tail. Folding also lets the
    // baselines alone say which xids have finished, however long asking them takes.
    settle();
    xids = sorted(xids, sorting_room_ + draft.index() * sizes().max_running);
    // Its label must fit in an entry.
    Buffer<Policy> batch = draft.start(draft.next_use() % (1U << 30), xids.size() + 2);
    batch.set(0, xids.size());
    batch.set(1, change.to);
    for (std::size_t i = 0; i < xids.size(); ++i) {
      if (finished_.is_folded(xids[i])) return {0, kFinished, xids[i]};
      batch.set(i + 2, xids[i]);
    }
    const Outcome outcome = append(xids, change, batch.label());
    settle();  // So that nobody has to replay so many xids.
    return outcome;
  }

  // `xids` are ascending. With a label they are in that batch, and no baseline had any of them.
  Outcome append(Xids xids, LogCsnChange change, std::optional<std::uint64_t> label) const {
    if (const auto twice = std::ranges::adjacent_find(xids); twice != xids.end()) {
      return {0, "is listed twice", *twice};
    }
    const bool has_lsn = change.to != 0;
    const std::uint64_t entries = label || (xids.size() == 1 && !has_lsn) ? 1 : xids.size() + 1;
    std::optional<std::uint64_t> twice;
    const auto check = [&twice, xids](const Finished& one) {
      if (one.xid - xids.front() > xids.back() - xids.front()) return;
      if (std::ranges::binary_search(xids, one.xid)) twice = one.xid;
    };

    std::uint64_t ticket = 0;  // It lapses when the frontier passes it.
    for (std::size_t losses = 0;;) {
      Baseline<Policy> from = finished_.baseline();
      const std::uint64_t start = from.start().position;
      const auto folded = std::ranges::find_if(xids.first(label ? 0 : xids.size()),
                                               [&](auto xid) { return from.has_finished(xid); });
      if (!from.is_intact()) continue;
      if (!label && folded != xids.end()) return {0, kFinished, *folded};
      Moment at = from.start();
      if (!finished_.replay_tail(at, check)) continue;
      if (twice) return {0, kFinished, *twice};
      if (xids.back() >= at.xmax && xids.back() >= counter_.next())
        return {0, "has not begun", xids.back()};
      if (has_lsn && (change.to <= at.log_csn || (change.from != 0 && change.from != at.log_csn))) {
        return {0, "commits out of log order", xids.front()};
      }
      const std::uint64_t rise = has_lsn ? change.to - at.log_csn : 0;
      if (!label && (!Log::is_near(xids.front(), at) || rise >> (32 - Log::kCountBits) != 0)) {
        return {0, kTooFar};
      }

      if (!has_lsn && ticket < at.position && tickets_.is_crowded(start))
        ticket = tickets_.draw(entries, at.position);
      const std::uint64_t place = std::max(ticket, at.position);
      if (place + entries > start + sizes().log) {
        const std::uint64_t end = std::min(place + entries - sizes().log, start + sizes().log);
        if (await(at, end, check)) fold(at.position, /*waits=*/true);
        continue;
      }
      const bool is_ahead = place > at.position;
      const auto receipt = is_ahead ? csns_.try_receipt(place) : std::nullopt;
      if (is_ahead && !receipt) {
        await(at, place, check);
        continue;
      }
      if (!write(place, xids, rise, label, is_ahead && Csns::kHasReceipts ? Log::kReceipt : 0)) {
        // Without a ticket, a group could lose one of its entries again and again.
        if (has_lsn && !label) return {0, kTooFar};
        ticket = 0;
        if (++losses >= sizes().losses) tickets_.crowd(at.position);
        continue;
      }
      const bool is_unfolded = await(at, place, check);
      if (twice) return {0, kFinished, *twice};
      if (!is_unfolded) return {receipt->rank()};
      fold_if_due(place, place + entries, from.start().running());
      return {at.rank + xids.size()};
    }
  }

  // Fills the entries from `place` on, the first one last. False if one was taken.
  bool write(std::uint64_t place, Xids xids, std::uint64_t rise, std::optional<std::uint64_t> label,
             std::uint64_t flag) const {
    if (label) return log().fill(place, Log::kBatch | flag, *label);
    if (xids.size() == 1 && rise == 0) return log().fill(place, Log::kXid | flag, xids[0]);
    bool is_whole = true;
    for (std::size_t i = 0; i < xids.size(); ++i) {
      is_whole &= log().fill(place + 1 + i, Log::kPart, xids[i]);
    }
    // Otherwise it leaves a skip, so that nobody waits for this entry.
    const std::uint64_t head = rise << Log::kCountBits | xids.size();
    return log().fill(place, is_whole ? Log::kGroup | flag : Log::kPart, head) && is_whole;
  }

  // Replays from `at` until the frontier has reached `end`, and skips the gaps that stay empty.
  // False if a baseline has passed `end`, and the log before it is gone.
  bool await(Moment& at, std::uint64_t end, auto visit) const {
    for (std::size_t polls = 0; at.position < end;) {
      const std::uint64_t before = at.position;
      if (log().replay(at, end, visit) == Stop::kLapped) {
        Moment start = finished_.baseline().start();
        if (start.position > end) return false;
        if (start.position > at.position) at = start;
      }
      if (at.position != before) {
        // The later gaps are older than this call too, so after one skip they get no more time.
        if (polls <= sizes().patience) polls = 0;
      } else if (++polls > sizes().patience) {
        log().fill(at.position, Log::kPart, 0);
      } else if (polls % 16 == 0) {
        Futex::pause();
      }
    }
    return true;
  }

  // Folds if the entries from `first` to `end` reach a multiple of the interval.
  void fold_if_due(std::uint64_t first, std::uint64_t end, std::uint64_t running) const {
    // Every interval is a multiple of the least, so most calls need not work theirs out.
    if ((first ^ end) < sizes().least_interval) [[likely]] {
      return;
    }
    if ((first ^ end) >= sizes().fold_interval(running, tickets_.is_crowded(first))) {
      fold(end, /*waits=*/false);
    }
  }

  // The frontier has reached `position`, which is not inside a group.
  [[gnu::noinline, gnu::flatten]] void fold(std::uint64_t position, bool waits) const {
    const auto write = [&](auto& draft) -> std::optional<Buffer<Policy>> {
      Baseline<Policy> from = finished_.baseline();
      Moment at = from.start();
      Moment target = at;
      if (at.position >= position ||
          log().replay(target, position, [](const Finished&) {}) != Stop::kEnd) {
        return std::nullopt;
      }
      Baseline<Policy> copy = from.copy_to(draft, target, sizes().lag(target.running()));
      if (!from.is_intact()) return std::nullopt;
      auto keep = csns_.start_fold(at, target);
      const Stop stop = log().replay(at, position, [&](const Finished& one) {
        copy.clear(one.xid);
        keep(one);
      });
      return stop == Stop::kEnd ? std::optional(copy.buffer()) : std::nullopt;
    };
    finished_.baselines().advance(baseline_writers_, position, waits, write);
  }

  FinishedXids<Policy> finished_;
  XidCounter<Policy> counter_;
  const Csns& csns_;
  BaselineWriters baseline_writers_;
  BatchWriters batch_writers_;
  std::uint64_t* sorting_room_;  // For each batch, under its lock.
  Tickets<Policy> tickets_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_COMMITTER_H_
