// Finishes xids: writes them to the finish log, and now and then folds the log into the baseline.
//
// A caller may stop or die at any instruction. Its `finish` has then happened wholly or not at all,
// and the others go on. Only batches wait, and only for each other. docs/design/commit_path.md has
// the design.
//
// `Csns` is told what each fold finds, and holds a receipt for a `finish` that must learn its
// rank. NoCsns in folder.h shows the interface.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_COMMITTER_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_COMMITTER_H_

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/thread_memory.h"
#include "mvcckit/internal/commit_path/batch_buffer.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/commit_path/folder.h"
#include "mvcckit/internal/commit_path/step.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/commit_path/tickets.h"
#include "mvcckit/internal/commit_path/trail.h"
#include "mvcckit/internal/commit_path/xid_counter.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

// How an attempt to finish some xids has ended.
struct Outcome {
  std::uint64_t rank = 0;
  const char* problem = nullptr;  // What is wrong with `xid`, if anything.
  std::uint64_t xid = 0;
};

struct FinishTerms {
  // The new log CSN, for a table that follows a log. Zero leaves it as it is.
  std::uint64_t log_csn = 0;
  std::uint64_t after = 0;  // Unless it is zero, the `finish` fails at any other log CSN.
  bool may_race = false;    // Whether others may finish the same xids. Only one then succeeds.
};

template <class Policy, class Lock, class Csns>
class Committer {
  using Log = FinishLog<Policy>;
  using Trail = internal::Trail<Policy>;
  using View = typename FinishedXids<Policy>::View;
  using Xids = std::span<const std::uint64_t>;

 public:
  Committer(Region& region, const FinishedXids<Policy>& finished, const XidCounter<Policy>& counter,
            const Csns& csns)
      : finished_(finished),
        counter_(counter),
        csns_(csns),
        folder_(finished_, csns),
        tickets_(region, sizes()),
        batch_locks_(region, sizes().max_running) {}

  // Both return the rank, or garbage if `Csns` keeps none.

  // The usual course of `append`, in a tenth of the instructions. It makes only tail calls.
  [[gnu::noinline]] std::uint64_t finish(std::uint64_t xid) const {
    const auto& baseline = finished_.baseline();
    const Step<Policy> step = baseline.step();
    auto&& trail = recall<Trail, Policy>();
    if (trail.key != key_ + step.state() || trail.may_have_passed(xid)) [[unlikely]] {
      return finish_on_new_trail(trail, xid);
    }
    return finish_on(trail, step, xid);
  }

  // There are from 1 to `max_running` xids.
  [[gnu::noinline]] std::uint64_t finish(Xids xids) const { return rank_of(try_finish(xids, {})); }

  // The same, but it returns a misuse and has then changed nothing. Of the calls that race with the
  // same `terms.after`, at most one succeeds.
  Outcome try_finish(Xids xids, FinishTerms terms, std::size_t losses = 0) const {
    if (xids.size() > sizes().max_running) return {0, "is among too many", xids.back()};
    if (xids.size() <= std::max<std::size_t>(sizes().max_group, 1)) {
      std::array<std::uint64_t, 64> room;
      if (const auto outcome = append(sorted(xids, room.data()), terms, losses, std::nullopt))
        return *outcome;
    }
    return append_batch(xids, terms);
  }

  // Makes every `finish` that has filled an entry behind a gap take effect. False if there can be
  // none.
  [[gnu::noinline]] bool close_gaps() const {
    const std::uint64_t end = tickets_.end();
    Moment at = finished_.baseline().view().start;
    if (end <= at.position) return false;
    await(at, std::min(end, at.position + sizes().log), [](const Finished&) {});
    return true;
  }

 private:
  static constexpr char kFinished[] = "has already finished";

  // Looks for some ascending xids among those that a replay comes to.
  struct Search {
    void operator()(const Finished& one) const {
      if (one.xid - xids.front() > xids.back() - xids.front()) return;
      if (std::ranges::binary_search(xids, one.xid)) found = one.xid;
    }

    Xids xids;
    std::optional<std::uint64_t>& found;
  };

  const TableSizes& sizes() const { return finished_.sizes(); }
  const Log& log() const { return finished_.log(); }

  static std::uint64_t rank_of(const Outcome& outcome) {
    if (outcome.problem != nullptr)
      misuse("finish: xid %" PRIu64 " %s", outcome.xid, outcome.problem);
    return outcome.rank;
  }

  static Xids sorted(Xids xids, std::uint64_t* room) {
    if (std::ranges::is_sorted(xids)) return xids;
    std::sort(room, std::ranges::copy(xids, room).out);
    return {room, xids.size()};
  }

  [[gnu::noinline]] std::uint64_t finish_on_new_trail(Trail& trail, std::uint64_t xid) const {
    const auto& baseline = finished_.baseline();
    const Step<Policy> step = baseline.step();
    const std::uint64_t start = baseline.position_at(step.state());
    if (tickets_.is_crowded(start)) return finish_slowly(xid);
    // If it is torn, its state is gone, and `finish_on` finds that out.
    trail.start(key_ + step.state(), baseline.dense_at(step), log(),
                {start, baseline.rank_at(step)});
    return finish_on(trail, step, xid);
  }

  [[gnu::always_inline]] std::uint64_t finish_on(Trail& trail, const Step<Policy>& step,
                                                 std::uint64_t xid) const {
    if (!trail.dense.is_unfinished(xid) || !step.is_due() ||
        !(counter_.has_drawn(xid) || xid < counter_.next())) [[unlikely]] {
      return finish_slowly(xid);
    }
    const LogCursor<Policy> cursor = trail.cursor;
    const std::uint64_t value = cursor.read();
    if (!log().is_at_frontier({cursor, value})) [[unlikely]] {
      return finish_behind_others(trail, xid, 0);
    }
    if (!cursor.fill(value, Log::kXid, xid)) [[unlikely]] {
      return finish_behind_others(trail, xid, 1);
    }
    return conclude(trail, xid);
  }

  [[gnu::noinline]] std::uint64_t finish_behind_others(Trail& trail, std::uint64_t xid,
                                                       std::size_t losses) const {
    for (; losses < sizes().losses; ++losses) {
      const std::uint64_t value = trail.pass_others(xid);
      if (!log().is_at_frontier({trail.cursor, value})) return finish_slowly(xid, losses);
      if (trail.cursor.fill(value, Log::kXid, xid)) return conclude(trail, xid);
    }
    trail.key = 0;  // A new trail will find the log crowded.
    return finish_slowly(xid, sizes().losses);
  }

  // The trail's entry has been filled with `xid`.
  [[gnu::always_inline]] std::uint64_t conclude(Trail& trail, std::uint64_t xid) const {
    trail.note(xid);
    ++trail.cursor.entry;
    const std::size_t index = log().index_of(trail.cursor);
    const std::uint64_t rank = Csns::kKeepsRanks ? trail.lap_rank + index : 0;
    if ((index & (sizes().fold_interval - 1)) != 0) return rank;
    return fold_for(trail.lap_start + index, rank);
  }

  // Returns `rank`, for a tail call.
  [[gnu::noinline]] std::uint64_t fold_for(std::uint64_t end, std::uint64_t rank) const {
    folder_.fold_if_due(end - 1, end);
    return rank;
  }

  [[gnu::noinline]] std::uint64_t finish_slowly(std::uint64_t xid, std::size_t losses = 0) const {
    return rank_of(try_finish(Xids(&xid, 1), {}, losses));
  }

  [[gnu::noinline]] Outcome append_batch(Xids xids, FinishTerms terms) const {
    const auto turn = batch_locks_.take();
    xids = sorted(xids, turn.sorting_room);
    // The buffer's last writer may have died with its entry in the tail.
    folder_.fold(finished_.now().position);
    if (const auto twice = first_finished(xids)) return {0, kFinished, *twice};
    return *append(xids, terms, 0, log().batch(turn.index).write(xids, terms.log_csn));
  }

  // One of `xids` that had finished before the call, if any. The tail comes first, so that nothing
  // slips from there into the baseline unseen. Asking the baseline may then take as long as it
  // likes.
  std::optional<std::uint64_t> first_finished(Xids xids) const {
    std::optional<std::uint64_t> found;
    for (bool is_whole = false; !is_whole;) {
      Moment at = finished_.baseline().view().start;
      is_whole = finished_.replay_tail(at, Search{xids, found});
    }
    for (auto rest = xids.begin(); !found && rest != xids.end();) {
      const auto edition = finished_.baseline().view().edition;
      rest = std::find_if(rest, xids.end(), [&](std::uint64_t xid) {
        return edition.has_finished(xid) || !edition.is_intact();
      });
      if (rest != xids.end() && edition.is_intact()) found = *rest;
    }
    return found;
  }

  // `xids` are ascending. With a label they are in a batch buffer, and the baseline had none of
  // them. Returns nothing if they need such a buffer, which few xids do only in a tiny table.
  [[gnu::noinline]] std::optional<Outcome> append(Xids xids, FinishTerms terms, std::size_t losses,
                                                  std::optional<std::uint32_t> label) const {
    if (const auto twice = std::ranges::adjacent_find(xids); twice != xids.end()) {
      return Outcome{0, "is listed twice", *twice};
    }
    std::optional<std::uint64_t> twice;
    const Search search{xids, twice};
    for (std::uint64_t ticket = 0;;) {  // It lapses when the frontier passes it.
      const View from = finished_.baseline().view();
      const std::uint64_t start = from.start.position;
      const auto folded = std::ranges::find_if(xids.first(label ? 0 : xids.size()), [&](auto xid) {
        return from.edition.has_finished(xid);
      });
      if (!from.edition.is_intact()) continue;
      if (!label && folded != xids.end()) return Outcome{0, kFinished, *folded};
      Moment at = from.start;
      const bool is_crowded = losses >= sizes().losses || tickets_.is_crowded(start);
      const bool has_trail = !is_crowded && !label;
      if (!(has_trail ? follow_trail(from, at, search) : finished_.replay_tail(at, search)))
        continue;
      if (twice) return Outcome{0, kFinished, *twice};
      if (const auto fault = fault_in(xids, terms, at)) return fault;

      const typename Log::Group group(xids, terms.log_csn != 0 ? terms.log_csn - at.log_csn : 0,
                                      at);
      const std::uint64_t entries = label ? 1 : group.entries();
      if (entries > sizes().log - sizes().fold_interval + 1) return std::nullopt;
      if (losses >= sizes().losses) tickets_.crowd(at.position);
      if (ticket < at.position && is_crowded) ticket = tickets_.draw(entries, at.position);
      const std::uint64_t place = std::max(ticket, at.position);
      if (place + entries > start + sizes().log) {
        await(at, std::min(place, start + sizes().log), search);
        folder_.fold(at.position);
        continue;
      }
      // Only an entry at the frontier is sure of all before it, and a batch must not outlive its
      // lock.
      const bool is_ahead = place > at.position;
      const bool may_be_ahead = terms.log_csn == 0 && !terms.may_race && !label;
      const auto receipt = is_ahead && may_be_ahead ? csns_.try_receipt(place) : std::nullopt;
      if (is_ahead && !receipt) {
        await(at, place, search);
        continue;
      }
      if (!(label ? log().fill(place, Log::kBatch, *label)
                  : log().fill(place, group, is_ahead && Csns::kKeepsRanks ? Log::kReceipt : 0))) {
        ticket = 0;
        ++losses;
        continue;
      }
      const bool is_unfolded = !is_ahead || await(at, place, search);
      if (twice) return Outcome{0, kFinished, *twice};
      if (!is_unfolded) return Outcome{receipt->rank()};
      // So that nobody has to replay a batch.
      label ? folder_.fold(place + 1) : folder_.fold_if_due(place, place + entries);
      return Outcome{at.rank + xids.size()};
    }
  }

  // Acts as `replay_tail` from the start of `from`, but may leave xmax behind.
  bool follow_trail(const View& from, Moment& at, const Search& search) const {
    auto&& trail = recall<Trail, Policy>();
    const auto is_suspect = [&](std::uint64_t xid) { return trail.may_have_passed(xid); };
    if (trail.key != key_ + from.step.state() || std::ranges::any_of(search.xids, is_suspect)) {
      trail.start(key_ + from.step.state(), from.edition.dense(), log(), at);
    }
    at = trail.moment(log(), at);
    const bool is_whole = finished_.replay_tail(at, [&](const Finished& one) {
      trail.note(one.xid);
      search(one);
    });
    if (is_whole && at.position - trail.lap_start < sizes().log) trail.move_to(log(), at);
    return is_whole;
  }

  // What is wrong with finishing unfinished `xids` at the frontier `at`, if anything.
  std::optional<Outcome> fault_in(Xids xids, FinishTerms terms, const Moment& at) const {
    const std::uint64_t last = xids.back();
    if (last >= at.xmax && !counter_.has_drawn(last) && last >= counter_.next()) {
      return Outcome{0, "has not begun", last};
    }
    if (terms.log_csn != 0 &&
        (terms.log_csn <= at.log_csn || (terms.after != 0 && terms.after != at.log_csn))) {
      return Outcome{0, "commits out of log order", xids.front()};
    }
    return std::nullopt;
  }

  // Replays from `at` until the frontier has reached `end`, and skips the gaps that stay empty.
  // False if the baseline has passed `end`, and the log before it is gone.
  [[gnu::noinline]] bool await(Moment& at, std::uint64_t end, auto visit) const {
    for (std::size_t polls = 0; at.position < end;) {
      const std::uint64_t before = at.position;
      if (log().replay(at, end, visit) == Stop::kLapped) {
        const Moment start = finished_.baseline().view().start;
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

  FinishedXids<Policy> finished_;
  XidCounter<Policy> counter_;
  const Csns& csns_;
  Folder<Policy, Csns> folder_;
  Tickets<Policy> tickets_;
  std::uint64_t key_ = fresh_key();
  BatchLocks<Lock> batch_locks_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_COMMITTER_H_
