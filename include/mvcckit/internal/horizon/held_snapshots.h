// One connection's snapshots, how many handles each has, and the pin that covers them all. It is
// all that a SnapshotCache and a table's reader have in common.
//
// The newest is kept for reuse even without a handle; an older one lives only while it has some.
// So the pin is set exactly while the oldest has a handle, and is then at its xmin. Every operation
// but an import is O(1), and an entry keeps its memory for later snapshots. A snapshot without a
// handle is out of bounds for AddressSanitizer. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_HORIZON_HELD_SNAPSHOTS_H_
#define MVCCKIT_INTERNAL_HORIZON_HELD_SNAPSHOTS_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/shared_memory/process.h"
#include "mvcckit/misuse.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

template <class PolicyOrPin>
concept AnyPin = AtomicU64Policy<PolicyOrPin> || EnginePin<PolicyOrPin>;

}  // namespace mvcckit::internal

namespace mvcckit {
MVCCKIT_INTERNAL_EXPLAINED(PinArgument, AnyPin,
                           "PolicyOrPin must be an AtomicU64Policy, or have set(xmin) and clear()")

template <class SnapshotType, internal::PinArgument PolicyOrPin>
class PinnedSnapshot;
}  // namespace mvcckit

namespace mvcckit::internal {

// Makes an EnginePin act as the claim inside a Pin does, and as that claim's PinWord.
template <class Given>
class EngineClaim {
 public:
  explicit EngineClaim(Given pin) : pin_(std::move(pin)) {}

  bool is_mine() const { return !process_.is_ancestor(); }
  bool is_plainly_mine() const { return process_.is_marked(); }
  EngineClaim& unchecked_data() { return *this; }

  void check_process(const char* user) const {
    if (!is_mine()) refuse(user);
  }

  [[noreturn]] static void refuse(const char* /*user*/) {
    misuse("a cache was used in a child of the process that opened it");
  }

  void hold(std::uint64_t xid) { pin_.set(xid); }
  void raise(std::uint64_t xid) { pin_.set(xid); }
  void clear() { pin_.clear(); }

 private:
  Given pin_;
  Process process_ = Process::current();  // The pin may lie in shared memory.
};

template <class EnginePin>
struct PinTypes {
  using Given = EnginePin;
  using Kept = EngineClaim<EnginePin>;
};
template <AtomicU64Policy Policy>
struct PinTypes<Policy> {
  using Given = Pin<Policy>;
  using Kept = Pin<Policy>;
};

// The derived class supplies the entries from an EntryPool, and decides when to take a snapshot.
template <class SnapshotType, class PolicyOrPin>
class HeldSnapshots {
 public:
  using Handle = PinnedSnapshot<SnapshotType, PolicyOrPin>;
  using GivenPin = typename PinTypes<PolicyOrPin>::Given;
  static constexpr std::size_t kLinked = SIZE_MAX / 2 + 1;

  struct Entry {
    // A detached entry is a ring of its own, so `release` leaves the others and the pin alone.
    bool is_detached() const { return older == this; }

    bool is_alone() const { return uses < kLinked; }
    std::size_t handles() const { return uses % kLinked; }
    void relink() { uses = handles() + (older != nullptr || newer != nullptr ? kLinked : 0); }

    // The handles, plus kLinked if there is an older or a newer entry. So one comparison finds the
    // usual case.
    std::size_t uses = 0;
    Entry* older = nullptr;
    Entry* newer = nullptr;
    HeldSnapshots* owner = nullptr;
    std::uint64_t xmin = 0;
    bool is_imported = false;
    SnapshotType snapshot;
  };

  HeldSnapshots(const HeldSnapshots&) = delete;
  HeldSnapshots& operator=(const HeldSnapshots&) = delete;

  // Null if the handle is empty.
  static Entry* entry_of(const Handle& handle) { return handle.entry_.get(); }

  auto& pin() { return pin_; }
  bool is_mine() { return claim().is_mine(); }  // Whether this process may write the pin.

  // It is a misuse unless `is_mine`.
  auto& word() {
    if (!is_mine()) [[unlikely]] {
      claim().refuse("a reader");
    }
    return claim().unchecked_data();
  }

  void check_process() { claim().check_process("a snapshot handle"); }

  // Nothing if only the snapshot's source can know it.
  virtual std::optional<SnapshotOrigin> origin_of(const Entry& entry) const {
    if (!entry.is_imported) return std::nullopt;
    return SnapshotOrigin{SnapshotOrigin::kImported};
  }

  void release(Entry& entry) {
    if (--entry.uses != 0 || !claim().is_plainly_mine()) [[unlikely]] {
      return release_slowly(entry);
    }
    set_out_of_bounds(entry.snapshot, true);
    claim().unchecked_data().clear();
  }

 protected:
  explicit HeldSnapshots(GivenPin pin) : pin_(std::move(pin)) {}
  ~HeldSnapshots() = default;

  // Comes before any other call.
  void start_with(Entry& first) {
    first.owner = this;
    newest_ = &first;
  }

  virtual Entry& new_entry() = 0;

  // Tells the derived class that a snapshot other than the newest is no longer held.
  virtual void let_go(Entry& /*entry*/) {}

  void add_spare() {
    Entry& entry = new_entry();
    entry.older = std::exchange(spare_, &entry);
  }

  Entry& newest() const { return *newest_; }
  bool any_handles() const { return newest_->uses != 0; }

  // The usual state between two snapshots: there is no handle, and the pin may be written through
  // `unchecked_word`.
  bool is_idle() { return !any_handles() && claim().is_plainly_mine(); }
  auto& unchecked_word() { return claim().unchecked_data(); }

  // Counts the only handle on the newest snapshot.
  static void count_first(Entry& newest) {
    newest.uses = 1;
    set_out_of_bounds(newest.snapshot, false);
  }

  // Counts a handle on the newest snapshot, which `handle_on` or `replace_newest` then takes over.
  // The pin covers that snapshot and any later one.
  [[gnu::always_inline]] Entry& hold_newest() {
    auto& mine = word();
    const bool is_pinned = any_handles();
    Entry& entry = count_newest();
    if (!is_pinned) mine.hold(entry.xmin);
    return entry;
  }

  // The same, but it leaves the pin alone.
  Entry& count_newest() {
    ++newest_->uses;
    set_out_of_bounds(newest_->snapshot, false);
    return *newest_;
  }

  static Handle handle_on(Entry& counted) { return Handle(counted); }

  // Trades the counted handle for one on a newer snapshot, which `handle_on` then takes over.
  // `fill(entry, is_reused)` writes that and returns its xmin. `is_reused` says that the entry
  // still has the last snapshot. The caller has checked `is_mine`.
  Entry& replace_newest(auto fill) {
    return *undo_on_throw(
        [&]() {
          const bool is_reused = newest_->handles() == 1;
          Entry& entry = unshare_newest();
          entry.xmin = fill(entry, is_reused);
          if (entry.is_alone()) claim().unchecked_data().raise(entry.xmin);
          return &entry;
        },
        [this] { release(*newest_); });
  }

  // Makes an entry for an import, in its place by xmin. The caller then makes the pin cover that,
  // and writes the snapshot. The newest entry has a handle and no earlier xmin.
  Handle insert_older(std::uint64_t xmin) {
    Entry* newer = newest_;
    while (newer->older != nullptr && newer->older->xmin > xmin) newer = newer->older;
    Entry& entry = make_entry(xmin, newer->older, newer);
    entry.is_imported = true;
    if (entry.older != nullptr) entry.older->newer = &entry;
    newer->older = &entry;
    newer->relink();
    return Handle(entry);
  }

  // Lets go of every snapshot that has a handle, though the handles stay. The newest entry then has
  // no snapshot.
  void detach_all() {
    if (!any_handles()) return;
    count_newest();
    undo_on_throw([this] { --unshare_newest().uses; }, [this] { --newest_->uses; });
    while (Entry* const entry = newest_->older) {
      newest_->older = entry->older;
      entry->older = entry->newer = entry;
      let_go(*entry);
    }
    newest_->relink();
    word().clear();
  }

 private:
  auto& claim() {
    if constexpr (EnginePin<PolicyOrPin>) {
      return pin_;
    } else {
      return pin_.slot_;
    }
  }

  // Trades the counted handle for the only one on a newest entry.
  Entry& unshare_newest() { return newest_->handles() == 1 ? *newest_ : fork_newest(); }

  [[gnu::noinline]] Entry& fork_newest() {
    Entry& shared = *newest_;
    Entry& fresh = make_entry(shared.xmin, &shared, nullptr);
    --shared.uses;
    shared.newer = newest_ = &fresh;
    shared.relink();
    return fresh;
  }

  [[gnu::noinline]] void release_slowly(Entry& entry) noexcept {
    if (entry.handles() != 0) return;
    auto* const mine = is_mine() ? &claim().unchecked_data() : nullptr;
    if (entry.newer == nullptr) {
      set_out_of_bounds(entry.snapshot, true);
      if (entry.is_alone() && mine != nullptr) mine->clear();
      return;
    }
    Entry* const older = entry.older;
    Entry& newer = *entry.newer;
    newer.older = older;
    newer.relink();
    if (older != nullptr) older->newer = &newer;
    entry.older = std::exchange(spare_, &entry);
    if (mine != nullptr) let_go(entry);
    set_out_of_bounds(entry.snapshot, true);
    if (older != nullptr || mine == nullptr) return;
    newer.handles() != 0 ? mine->raise(newer.xmin) : mine->clear();
  }

  Entry& make_entry(std::uint64_t xmin, Entry* older, Entry* newer) {
    if (spare_ == nullptr) add_spare();
    Entry& entry = *std::exchange(spare_, spare_->older);
    entry.uses = kLinked + 1;
    entry.older = older;
    entry.newer = newer;
    entry.owner = this;
    entry.xmin = xmin;
    entry.is_imported = false;
    set_out_of_bounds(entry.snapshot, false);
    return entry;
  }

  typename PinTypes<PolicyOrPin>::Kept pin_;
  Entry* newest_ = nullptr;
  Entry* spare_ = nullptr;  // Linked through `older`.
};

// Why an import refuses a snapshot that is later than any that its source has given.
inline Error not_finished_here(std::uint64_t xid) {
  return make_error(Error::kBadSnapshot,
                    "the snapshot is not from this table: xid %" PRIu64 " has not finished here",
                    xid);
}

// The memory of a HeldSnapshots' entries.
template <class Entry>
class EntryPool {
 public:
  // Inlined into a std::optional, it draws a false warning from GCC.
  [[gnu::noinline]] ~EntryPool() {
    if (has_handles()) misuse("a reader was destroyed before its snapshot handles");
    for_each([](Entry& entry) { set_out_of_bounds(entry.snapshot, false); });
  }

  Entry& first() { return first_; }
  Entry& add() { return others_.emplace_front().value; }
  void take_back() { others_.pop_front(); }  // The last `add`.
  std::size_t size() const { return 1 + static_cast<std::size_t>(std::ranges::distance(others_)); }

  void for_each(auto visit) {
    visit(first_);
    for (auto& other : others_) visit(other.value);
  }

  bool has_handles() const {
    return first_.handles() != 0 || std::ranges::any_of(others_, [](const auto& other) {
             return other.value.handles() != 0;
           });
  }

 private:
  Entry first_;  // In place, which spares most readers a cache miss.
  std::forward_list<Padded<Entry>> others_;
};

// Owns the state of a cache or reader. That lies on the heap, so that handles survive a move and no
// two connections write one cache line.
template <class State>
class ConnectionState {
 public:
  explicit ConnectionState(std::unique_ptr<State> state) : state_(std::move(state)) {}
  ConnectionState(ConnectionState&&) noexcept = default;

  // A state that has handles goes to `other`.
  ConnectionState& operator=(ConnectionState&& other) noexcept {
    if (state_ != nullptr && state_->has_handles()) {
      state_.swap(other.state_);
    } else {
      state_ = std::move(other.state_);
    }
    return *this;
  }

  State* operator->() const {
    if (state_ == nullptr) misuse("a reader was used after it had been moved from");
    return state_.get();
  }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_HELD_SNAPSHOTS_H_
