// CsnTable's shared state: the log, and the slots of the snapshots that depend on it.
//
// Between finishes the writer inspects one reader after another, and gets round them all before a
// snapshot can go from `freeze_age` to `patience`. It freezes those past `freeze_age`. A reader
// occupies a slot and then checks that its snapshot is still younger than that, so no inspection
// that matters can miss it.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_CSN_COMMITS_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_CSN_COMMITS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "mvcckit/csn_snapshot.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/csn_table/csn_log.h"
#include "mvcckit/internal/csn_table/csn_slot.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/misuse.h"
#include "mvcckit/pin.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

template <class Policy>
class CsnCommits {
  using Slot = CsnSlot<Policy>;
  using SharedSlot = typename Slot::Shared;
  using PinSpan = std::span<const typename PinSlots<Policy>::Slot>;

 public:
  using Stamp = Csn;

  static std::size_t bytes_for(const TableOptions& options) {
    check_range("TableOptions", "csn_slots", options.csn_slots, 0, 16);
    const std::uint64_t slots = std::uint64_t{options.max_readers} * options.csn_slots;
    // Beyond this the sum could overflow, or the system would refuse the address space.
    check_range("TableOptions", "max_running * (max_readers * csn_slots + 100)",
                options.max_running * (slots + 100), 0, sizeof(void*) < 8 ? 1U << 27 : 1U << 31);
    return CsnLog<Policy>::bytes_for(sizes_for(options)) + Region::bytes_for<Round>() +
           Region::bytes_for<SharedSlot>(options.max_readers * stride_for(options)) +
           Region::bytes_for<std::uint64_t>(static_cast<std::size_t>(slots) * options.max_running);
  }

  CsnCommits(Region& region, const TableOptions& options, const TableStart& start, PinSpan pins)
      : log_(region, sizes_for(options), start),
        pins_(pins),
        slots_each_(options.csn_slots),
        stride_(stride_for(options)),
        interval_((log_.sizes().patience - log_.sizes().freeze_age) / pins_.size()),
        round_(region.place<Round>().data()),
        slots_(region.place<SharedSlot>(pins_.size() * stride_).data()),
        lists_(region.reserve<std::uint64_t>(pins_.size() * slots_each_ * options.max_running)) {
    if (region.is_new()) round_->due = start.csn() + log_.sizes().freeze_age;
  }

  const CsnLog<Policy>& log() const { return log_; }

  std::optional<Slot> vacant_slot(std::size_t reader) const {
    for (std::size_t index = 0; index < slots_each_; ++index) {
      if (slot(reader, index).is_vacant()) return slot(reader, index);
    }
    return std::nullopt;
  }

  void vacate_slots(std::size_t reader) const {
    for (std::size_t index = 0; index < slots_each_; ++index) slot(reader, index).vacate();
  }

  // kStillRunning, or as CsnLog::csn_of. Lock-free.
  std::uint64_t csn_of(std::uint64_t xid) const {
    for (;;) {
      const CsnState state = log_.current();
      const std::uint64_t csn = xid < state.xmax ? log_.csn_of(xid, state) : kStillRunning;
      if (log_.was_readable(state)) return csn <= state.csn ? csn : kStillRunning;
    }
  }

  // What TableBase asks for, as in FinishedXids.

  std::uint64_t csn() const { return log_.csn(); }
  std::uint64_t oldest_unfinished() const { return log_.current().xmin; }
  bool writer_contains(std::uint64_t xid) const { return log_.writer_contains(xid); }

  std::uint64_t list_running(std::vector<std::uint64_t>& xids) const {
    return log_.list_running(xids).xmax;
  }

  bool contains(std::uint64_t xid) const {
    // Pairs with the store in CsnLog::add, for the reason given in FinishedXids::contains.
    log_.published().load(std::memory_order_seq_cst);
    return csn_of(xid) != kStillRunning;
  }

  template <std::size_t Extent>
  Csn add(std::span<const std::uint64_t, Extent> xids) {
    const std::uint64_t csn = log_.add(xids);
    if (csn >= round_->due) [[unlikely]] {
      inspect_readers(csn);
    }
    return Csn{csn};
  }

 private:
  struct Round {
    std::uint64_t due = 0;  // The CSN at which to inspect the next reader.
    std::uint64_t reader = 0;
  };

  static CsnSizes sizes_for(const TableOptions& options) {
    return {options.max_readers, options.max_running};
  }

  // In slots, so that no two readers write one cache line.
  static std::size_t stride_for(const TableOptions& options) {
    return options.csn_slots + kPadding / sizeof(SharedSlot) + 1;
  }

  Slot slot(std::size_t reader, std::size_t index) const {
    return {slots_[reader * stride_ + index],
            lists_ + (reader * slots_each_ + index) * log_.sizes().max_running};
  }

  [[gnu::noinline]] void inspect_readers(std::uint64_t csn) {
    for (Round& round = *round_; csn >= round.due; round.due += interval_) {
      const auto reader = static_cast<std::size_t>(round.reader);
      round.reader = reader + 1 == pins_.size() ? 0 : reader + 1;
      for (std::size_t index = 0; index < slots_each_; ++index) {
        const auto old = slot(reader, index).csn_to_freeze(csn - log_.sizes().freeze_age);
        // Without a pin the snapshot is only cached, and is too old to be used again.
        if (old && pins_[reader].held() != kUnpinned) slot(reader, index).freeze(*old, log_);
      }
    }
  }

  CsnLog<Policy> log_;
  PinSpan pins_;  // One for each reader.
  std::size_t slots_each_;
  std::size_t stride_;
  std::size_t interval_;  // Finishes from one inspection to the next.
  Round* round_;
  SharedSlot* slots_;
  std::uint64_t* lists_;
};

// One reader's SnapshotSource.
template <class Policy>
class CsnSource {
 public:
  using Snapshot = CsnSnapshot<Policy>;

  CsnSource(const CsnCommits<Policy>& commits, std::size_t reader)
      : commits_(&commits), reader_(reader) {}

  const AtomicU64<Policy>& completions() const { return commits_->log().published(); }

  // Lock-free.
  std::uint64_t fill(Snapshot& snapshot) const {
    if (!snapshot.slot_) [[unlikely]] {
      snapshot.log_ = &commits_->log();
      snapshot.ring_ = commits_->log().ring();
      snapshot.slot_ = commits_->vacant_slot(reader_);
      if (!snapshot.slot_) return list(snapshot);
    }
    const CsnLog<Policy>& log = *snapshot.log_;
    for (;;) {
      const CsnState state = snapshot.state_ = log.current();
      snapshot.slot_->occupy(state);
      // Pairs with the store in CsnLog::add, and follows `occupy` in the seq_cst order.
      // Blind spot "deep staleness": it does harm only if it is a whole round of inspections old.
      const std::uint64_t now = log.csn_in(log.published().load(std::memory_order_seq_cst));
      if (now - state.csn <= log.sizes().freeze_age) return state.xmin;
    }
  }

  // Makes `snapshot`, which has no slot, one that `fill` gave before. `running` is ascending.
  static void restore(Snapshot& snapshot, std::uint64_t xmax,
                      std::span<const std::uint64_t> running) {
    if (!snapshot.listed_) snapshot.listed_ = std::make_unique<typename Snapshot::Listed>();
    snapshot.listed_->xids.assign(running.begin(), running.end());
    use_list(snapshot, xmax);
  }

 private:
  [[gnu::noinline]] std::uint64_t list(Snapshot& snapshot) const {
    if (!snapshot.listed_) snapshot.listed_ = std::make_unique<typename Snapshot::Listed>();
    use_list(snapshot, commits_->list_running(snapshot.listed_->xids));
    return snapshot.xmin();
  }

  static void use_list(Snapshot& snapshot, std::uint64_t xmax) {
    auto& [xids, set] = *snapshot.listed_;
    set.assign(xids);
    // As if every xid were old, so that no lookup goes to the ring.
    snapshot.state_ = {.csn = xmax - xids.size(),
                       .xmin = xids.empty() ? xmax : xids.front(),
                       .old_filter = ~std::uint64_t{0},
                       .base = xmax,
                       .xmax = xmax};
  }

  const CsnCommits<Policy>* commits_;
  std::size_t reader_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_CSN_COMMITS_H_
