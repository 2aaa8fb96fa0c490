// A TransactionManager's parts and shared state, and every way in which its xids end.
// transaction_manager.h has the contracts, and docs/design/transactions.md has the design.
//
// Each connection has a *tag*, which is the owner of its SSI session and of the xids that its slot
// cannot name. A transaction is *left* when it has prepared or been enqueued, and its object has
// gone. Its xids then run on, and its SSI session passes to kLeftPrepared until `settle` finds them
// finished.

#ifndef MVCCKIT_INTERNAL_TRANSACTION_MANAGER_CORE_H_
#define MVCCKIT_INTERNAL_TRANSACTION_MANAGER_CORE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/internal/transaction/log_marks.h"
#include "mvcckit/internal/transaction/parts.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/table_options.h"
#include "mvcckit/transaction_types.h"
#include "mvcckit/waiters.h"

namespace mvcckit::internal {

template <class TableType, class... Parts>
class ManagerCore {
  using TableInside = std::remove_reference_t<decltype(std::declval<TableType&>().core())>;
  using Xids = std::span<const std::uint64_t>;

 public:
  using Table = TableType;
  using Policy = typename TableInside::Policy;
  using Head = typename TableInside::Prepared::Head;
  using Ssi = typename PartOf<PartKind::kSsi, Parts...>::type;
  using Queue = typename PartOf<PartKind::kQueue, Parts...>::type;
  using Log = typename PartOf<PartKind::kCommitLog, Parts...>::type;

  static constexpr bool kHasSsi = !std::is_same_v<Ssi, NoPart>;
  static constexpr bool kHasQueue = !std::is_same_v<Queue, NoPart>;
  static constexpr bool kHasLog = !std::is_same_v<Log, NoPart>;
  static_assert(std::size_t{kHasSsi} + kHasQueue + kHasLog == sizeof...(Parts),
                "mvcckit: Parts may be one Ssi, one CommitQueue and one CommitLog");

  // `options` is a ManagerOptions.
  ManagerCore(Region&& region, const auto& options)
      : region_(std::move(region)),
        table(place_part<Table>(region_, options.table)),
        ssi(place_part<Ssi>(region_, locks_in(options, region_.is_measuring() ? nullptr : &table))),
        queue(place_part<Queue>(region_, options.queue)),
        log(place_part<Log>(region_, log_in(options))),
        slots(region_, options.table.max_readers),
        waiters(region_.place<XidWaiters>().data()),
        marks(region_.place<LogMarks<Policy>>().data()),
        shared_(region_.place<Shared>().data()) {
    if (kHasSsi && region_.is_new()) table.core().join_ssi();
  }

  ~ManagerCore() {
    if constexpr (kHasSsi) {
      if (region_.is_on_heap())
        ssi.reclaim(kLeftPrepared, [](std::uint64_t /*xid*/) { return false; });
    }
  }

  static Layout layout(const auto& options) {
    Layout all = Placer<Table>::layout(options.table);
    const std::uint64_t parts =
        (all.name == "CsnTable" ? 1U : 0U) + 2U * kHasSsi + 4U * kHasQueue + 8U * kHasLog;
    all.name = "TransactionManager";
    all.parameters.insert(all.parameters.begin(), {"the code for the kinds of the parts", parts});
    for (const Layout& part :
         {Placer<Ssi>::layout(locks_in(options, nullptr)), Placer<Queue>::layout(options.queue),
          Placer<Log>::layout(log_in(options))}) {
      all.parameters.insert(all.parameters.end(), part.parameters.begin(), part.parameters.end());
    }
    return all;
  }

  const Region& region() const { return region_; }

  static constexpr Owner kPromoter{0};  // The tag of a promotion's sessions.
  static Owner tag_of(ReaderId id) { return Owner{kFirstTag + slot_in(id)}; }

  static void check_undo(const char* call, const Undo& undo) {
    if (!kHasLog && undo.is_empty())
      misuse("%s: a manager without a CommitLog needs an undo", call);
  }

  // For a census.
  SerialTimes serial_times() {
    if constexpr (kHasSsi) {
      settle(std::try_to_lock);
      return ssi.serial_times();
    } else {
      return {0, UINT64_MAX};
    }
  }

  bool is_aborted([[maybe_unused]] std::uint64_t xid) const {
    if constexpr (kHasLog) return log.aborted(xid);
    return false;
  }

  bool has_failed() const { return shared_->has_failed.get() != 0; }

  void fail() {
    queue.fail();
    shared_->has_failed.announce(1);
    wake_all();
  }

  auto notifier() const {
    return [all = waiters](Xids xids) { all->notify(xids); };
  }

  // On a table that follows no log. Returns the rank.
  [[gnu::always_inline]] std::uint64_t commit(auto xids) {
    const std::uint64_t rank = table.core().finish(xids);
    waiters->notify(xids);
    return rank;
  }

  // One at a time, which never waits. The commit log has room for those below `markable`.
  void abort(Xids xids, const Undo& undo, std::uint64_t markable = UINT64_MAX) {
    for (const std::uint64_t xid : std::views::reverse(xids)) {
      take_back(xid, undo, xid < markable);
      table.finish_aborted(xid);
      waiters->notify(xid);
    }
  }

  // In one instant, so that a caller who dies leaves a whole prepared transaction.
  void abort_together(Xids xids, const Undo& undo) {
    for (const std::uint64_t xid : std::views::reverse(xids)) take_back(xid, undo, true);
    table.finish_aborted(xids);
    waiters->notify(xids);
  }

  // The slot of the connection that has `xid`, or had it when the call began. Null if there is
  // none.
  const ConnectionSlot<Policy>* holder_of(std::uint64_t xid) {
    const auto all = slots.in_reach();
    const auto found = std::ranges::find_if(all, [=](auto& slot) {
      return slot.first.get() == xid + 1 || slot.recovered.get() == xid + 1;
    });
    if (!table.is_running(xid)) return nullptr;
    if (found != all.end()) return &*found;
    const std::uint64_t index = static_cast<std::uint64_t>(table.core().owner_of(xid)) - kFirstTag;
    if (index >= all.size()) return nullptr;
    // An xid before the slot's first belongs to a transaction that was left.
    const auto& slot = all[static_cast<std::size_t>(index)];
    return slot.first.get() - 1 < xid ? &slot : nullptr;
  }

  // The open readers that are connections, and those that a connection is being made of.
  std::vector<PinState> readers() const {
    std::vector<PinState> found;
    table.core().for_each_pin([&](const PinState& pin) {
      if (pin.kind == ReaderKind::kReader) found.push_back(pin);
    });
    return found;
  }

  Termination terminate(ReaderId id, const Undo& undo) {
    check_undo("terminate", undo);
    const std::lock_guard guard(shared_->lock);
    const std::vector<PinState> open = readers();
    const auto reader = std::ranges::find(open, id, &PinState::id);
    if (reader == open.end()) return Termination::kNoTransaction;
    const Tenancy<Policy> slot = slots.at(id);
    switch (slot.ask_to_end()) {
      case Stage::kEnding:
        bury(*reader, undo);
        return Termination::kEnded;
      case Stage::kAsked:
        wake(*slot.operator->());
        return Termination::kAsked;
      case Stage::kPrepared:
        return Termination::kPrepared;
      default:
        return Termination::kNoTransaction;
    }
  }

  bool reclaim(Owner dead, const Undo& undo) {
    if (dead == kNoOwner) misuse("reclaim: kNoOwner is no owner");
    check_undo("reclaim", undo);
    const std::lock_guard guard(shared_->lock);
    bool is_done = true;
    for (const PinState& reader : readers()) {
      // A slot that is ending under the lock has lost its terminator.
      const std::optional<Stage> stage = slots.at(reader.id).stage();
      if (stage && (reader.owner == dead || stage == Stage::kEnding)) is_done &= bury(reader, undo);
    }
    table.reclaim(kEvicted);
    if (is_done) table.reclaim(dead);
    settle_under_lock();
    return is_done;
  }

  // Passes the SSI session with that tag to kLeftPrepared. Its transaction has validated, and has
  // an xid. Lock-free.
  void leave_session(Owner tag) {
    ssi.reclaim(tag, [](std::uint64_t /*xid*/) { return true; });
    shared_->left.add(1);
  }

  // Closes the sessions of the left transactions that have finished. With std::try_to_lock it may
  // leave that to the next call.
  void settle(auto... how) {
    if (!kHasSsi || shared_->left.get() == 0) return;
    const std::unique_lock guard(shared_->lock, how...);
    if (guard) settle_under_lock();
  }

  // SSI refuses whoever misses a write from before a restart or a promotion. If the writer has read
  // nothing there is no need, so this lets it validate again, if there is room.
  void vouch_for([[maybe_unused]] const PreparedRecord& record, [[maybe_unused]] Owner tag,
                 [[maybe_unused]] std::optional<typename Ssi::Session>& session) {
    if constexpr (kHasSsi) {
      if (record.has_read || !session) return;
      session->begin({.name = record.name}, [] {});
      const auto validate = [&] {
        for (const std::uint64_t xid : record.xids) session->add_xid(xid);
        return session->validate();
      };
      if (!undo_on_throw(validate, [&] { session->abort(); })) return session->abort();
      leave_session(tag);
      session.reset();
    }
  }

 private:
  static constexpr std::uint64_t kFirstTag = UINT32_MAX - kMaxSlots;

  struct Shared {
    void share() { lock.share(); }

    PartLock<typename TableInside::Lock>
        lock;                  // For all who end a transaction that is not their own.
    OrderedWord<Policy> left;  // Zero only if kLeftPrepared has no session.
    OrderedWord<Policy> has_failed;
  };

  static OptionsOf<Ssi> locks_in(const auto& options, [[maybe_unused]] const Table* its_table) {
    OptionsOf<Ssi> locks = options.locks;
    if constexpr (kHasSsi) {
      check_range("PredicateLockOptions", "max_holders", locks.max_holders, 1, kMaxSlots);
      const TableOptions& sizes = options.table;
      locks.max_holders = std::min(kMaxSlots, std::max(locks.max_holders, sizes.max_readers) +
                                                  std::min(sizes.max_prepared, sizes.max_running));
      locks.table = its_table;
    }
    return locks;
  }

  static OptionsOf<Log> log_in(const auto& options) {
    OptionsOf<Log> marks = options.commit_log;
    if constexpr (kHasLog) marks.max_running = options.table.max_running;
    return marks;
  }

  void take_back(std::uint64_t xid, const Undo& undo, [[maybe_unused]] bool can_mark) {
    undo.from(xid, 0);
    if constexpr (kHasLog) {
      if (can_mark) log.mark_aborted(xid);
    }
    slots.tell_aborted(xid);
  }

  void wake(const ConnectionSlot<Policy>& slot) const {
    if (const std::uint64_t awaited = slot.awaited.get()) waiters->notify(awaited - 1);
  }

  void wake_all() const {
    for (const auto& slot : slots.in_reach()) wake(slot);
  }

  void settle_under_lock() {
    if constexpr (kHasSsi) {
      std::uint64_t left = shared_->left.get();
      bool any_runs = false;
      ssi.reclaim(kLeftPrepared,
                  [&](std::uint64_t xid) { return table.is_running(xid) && (any_runs = true); });
      if (!any_runs) shared_->left.change(left, 0);
    }
  }

  // Ends a connection that will touch nothing again, unless its commit waits in the queue. Each
  // step can be repeated, and the reader goes last, so that nobody has the slot or the tag
  // meanwhile.
  bool bury(const PinState& reader, const Undo& undo) {
    const Tenancy<Policy> slot = slots.at(reader.id);
    const std::uint64_t first = slot->first.get() - 1;
    std::vector<std::uint64_t> xids = table.xids_left_by(tag_of(reader.id));
    if (first + 1 != 0 && !std::ranges::binary_search(xids, first))
      xids.insert(std::ranges::upper_bound(xids, first), first);

    std::vector<std::uint64_t> undecided;
    if constexpr (kHasQueue) undecided = queue.waiting_xids();
    const std::uint64_t recovered = slot->recovered.get() - 1;
    for (const std::uint64_t xid : undecided) {
      if ((xid == first || xid == recovered) && table.is_running(xid)) return false;
    }
    for (const PreparedRecord& record : table.core().list_prepared()) {
      undecided.insert(undecided.end(), record.xids.begin(), record.xids.end());
    }
    std::ranges::sort(undecided);
    // Only now, since an xid leaves those lists when it finishes.
    std::erase_if(xids, [&](std::uint64_t xid) {
      return std::ranges::binary_search(undecided, xid) || !table.is_running(xid);
    });

    slot.set(Stage::kEnding);
    slot->awaited.publish(0);
    abort(xids, undo, slot->last.get());
    for (const std::uint64_t xid : {first, recovered}) {
      table.core().prepared().release(xid, static_cast<std::uint64_t>(tag_of(reader.id)));
    }
    wake_all();  // It may have died between a finish and its notify.
    if constexpr (kHasSsi) {
      ssi.reclaim(tag_of(reader.id), [this](std::uint64_t xid) { return table.is_running(xid); });
      shared_->left.add(1);
    }
    slot->first.publish(0);
    table.core().evict(reader);
    return true;
  }

  Region region_;

 public:
  Table table;
  Ssi ssi;
  Queue queue;
  Log log;
  ConnectionSlots<Policy> slots;
  XidWaiters* waiters;
  LogMarks<Policy>* marks;

 private:
  Shared* shared_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TRANSACTION_MANAGER_CORE_H_
