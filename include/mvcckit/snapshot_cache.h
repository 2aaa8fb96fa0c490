// Reuse of snapshots, for an engine that keeps its own transaction table.
//
//   SnapshotCache<Engine> cache(engine, horizon.open_pin().value());  // one for each connection
//   auto snapshot = cache.snapshot();
//   snapshot->had_finished(xid);
//
// A snapshot changes only when a transaction finishes. So the engine counts completions, and while
// the count stands still the cache returns its last snapshot, pinned, without the engine's lock.
//
// A cache and its handles belong to one thread at a time; lookups in a handle may come from many.

#ifndef MVCCKIT_SNAPSHOT_CACHE_H_
#define MVCCKIT_SNAPSHOT_CACHE_H_

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/horizon.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/snapshot_origin.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/internal/horizon/roster.h"
#include "mvcckit/internal/horizon/watch.h"
#include "mvcckit/misuse.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"

namespace mvcckit {

namespace internal {
struct Importer;
struct Inside;
}  // namespace internal

template <class Reader>
class ExpirableReader;
template <class Reader>
class ExpirableSnapshot;

// What a SnapshotCache requires of the engine's table:
//
//   Snapshot        Any type with a default constructor, such as mvcckit::Snapshot.
//   completions()   A reference to an AtomicU64 or std::atomic<std::uint64_t>. The engine calls
//                   `fetch_add(1)` on it, with the default order, inside every critical section
//                   that ends an xid: commits, aborts, and aborts of subtransactions too.
//   fill(snapshot)  Overwrites `snapshot` under the engine's lock, and returns its xmin as a
//                   64-bit xid, which never goes back. xmax is one past the highest finished xid,
//                   so that beginning a transaction changes no snapshot. Every running xid before
//                   xmax counts as running, be it prepared or the caller's own.
template <class Source>
concept SnapshotSource = std::default_initializable<typename Source::Snapshot> &&
                         requires(Source& source, typename Source::Snapshot& snapshot) {
                           {
                             std::addressof(source.completions())->load(std::memory_order_relaxed)
                           } -> std::same_as<std::uint64_t>;
                           { source.fill(snapshot) } -> std::same_as<std::uint64_t>;
                         };

// A pin that the engine has already, such as a connection's xmin in PostgreSQL, for a cache to use
// in place of a Horizon's. Neither member may throw. In a child of `fork` the cache calls neither,
// and using the cache is a misuse.
//
//   set(xmin)  Keeps clean-up from passing `xmin`, by a store with the default order, or one that a
//              full barrier follows. Clean-up may have passed `xmin` already, by at most 2^16
//              completions before the call; the cache then hands out no snapshot that needs it.
//   clear()    Holds nothing back any more.
//
// The engine's cleaner reads its table's xmin first, and then the pins, with the default order.
template <class Pin>
concept EnginePin = std::move_constructible<Pin> && requires(Pin& pin, std::uint64_t xmin) {
  pin.set(xmin);
  pin.clear();
};

namespace internal {
template <class Source>
concept AnySource = SnapshotSource<Source> || WatchedSource<Source>;
template <class PolicyOrPin>
concept AnyPin = AtomicU64Policy<PolicyOrPin> || EnginePin<PolicyOrPin>;
}  // namespace internal
MVCCKIT_INTERNAL_EXPLAINED(PinArgument, AnyPin,
                           "PolicyOrPin must be an AtomicU64Policy, or have set(xmin) and clear()")
MVCCKIT_INTERNAL_EXPLAINED(SourceArgument, AnySource,
                           "Source must have Snapshot, completions() and fill(Snapshot&)")

// A handle on a snapshot, which acts as a pointer and holds the horizon back while it lives. The
// snapshot's answers never change. A handle belongs to the thread of its cache or reader, but many
// threads may ask the snapshot at once. It can be moved, and survives a move of its cache, but must
// not outlive the cache. A handle is empty after default construction, a move or `reset`.
// `SnapshotType` is the snapshot's type, and `PolicyOrPin` is the cache's. Members are wait-free.
template <class SnapshotType, internal::PinArgument PolicyOrPin = DefaultPolicy>
class [[nodiscard]] PinnedSnapshot {
 public:
  // An empty handle, as after a move or `reset`. Dereferencing one is a misuse.
  PinnedSnapshot() = default;

  // Returns the snapshot. It is a misuse if the handle is empty. The reference is good only while
  // this handle holds the snapshot. After `auto& s = *cache.snapshot();` Clang warns, and
  // AddressSanitizer reports a use of `s`.
  const SnapshotType& operator*() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    if (entry_ == nullptr) internal::misuse("an empty snapshot handle was dereferenced");
    entry_->owner->check_process();
    return entry_->snapshot;
  }

  // Returns a pointer to the snapshot, on the same terms as `operator*`.
  const SnapshotType* operator->() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return std::addressof(**this);
  }

  // Returns whether the handle holds a snapshot.
  explicit operator bool() const { return entry_ != nullptr; }

  // Lets go of the snapshot, and leaves the handle empty.
  void reset() { entry_.reset(); }

 private:
  template <internal::SourceArgument, internal::PinArgument>
  friend class SnapshotCache;
  template <class>
  friend class ExpirableSnapshot;
  friend struct internal::Importer;

  using Entry = typename internal::HeldSnapshots<SnapshotType, PolicyOrPin>::Entry;
  struct Release {
    void operator()(Entry* entry) const { entry->owner->release(*entry); }
  };

  explicit PinnedSnapshot(Entry& entry) : entry_(&entry) {}

  friend std::uint64_t unknown_below_in(internal::SnapshotOrigin /*tag*/,
                                        const PinnedSnapshot& handle) {
    return handle ? handle.entry_->owner->unknown_below(*handle.entry_) : 0;
  }

  std::unique_ptr<Entry, Release> entry_;
};

// One connection's source of snapshots, which reuses its last snapshot while no xid has finished.
// It is also the base class of the tables' readers. `Source` is the type of the engine's table.
// `PolicyOrPin` is the AtomicU64Policy of the Horizon whose pin the cache takes, or else the type
// of an EnginePin. The constructor deduces both.
//
// A cache belongs to one thread at a time. It can be moved, and using it after a move is a misuse.
// It must outlive its handles, and must not outlive its source or a Horizon on the heap. Making and
// destroying a cache is lock-free, apart from allocation.
template <internal::SourceArgument Source, internal::PinArgument PolicyOrPin = DefaultPolicy>
class SnapshotCache {
  using Held = internal::HeldSnapshots<typename Source::Snapshot, PolicyOrPin>;

 public:
  // The handle that `snapshot` returns.
  using PinnedSnapshot = mvcckit::PinnedSnapshot<typename Source::Snapshot, PolicyOrPin>;

  // Makes a cache over `source`, and takes over `pin`. `Held::Pin` is the `Pin` that a Horizon's
  // `open_pin` returns, or `PolicyOrPin` itself if that is an EnginePin.
  SnapshotCache(Source& source, typename Held::Pin pin)
      : state_(std::make_unique<State>(source, std::move(pin))) {}

  SnapshotCache(SnapshotCache&&) noexcept = default;

  // Takes over the state of `other`. This cache's old handles may live until `other` is destroyed,
  // which is all that `other` is then fit for. So a struct that holds a cache and then its handle
  // can be assigned member by member.
  SnapshotCache& operator=(SnapshotCache&& other) noexcept {
    if (state_ != nullptr && state_->held.has_borrowers()) {
      state_.swap(other.state_);
    } else {
      state_ = std::move(other.state_);
    }
    return *this;
  }

  // Returns a handle on a snapshot that includes every xid that finished before this call. Any
  // number of handles may be alive. If the source's count of completions has changed, it calls the
  // source's `fill` once. With an EnginePin, a cache that is new, invalidated or long unused may
  // call `fill` twice. Wait-free, apart from `fill` and allocation. In a table's reader, `fill` is
  // lock-free.
  [[gnu::always_inline]] PinnedSnapshot snapshot() {
    State& state = this->state();
    const auto& word = *state.watch.word;
    const std::uint64_t value = state.watch.value;
    if constexpr (EnginePin<PolicyOrPin>) {
      const std::uint64_t count = word.load(std::memory_order_relaxed);
      if (!state.held.any_handles() && !state.watch.is_near(count)) return start_over(state);
    } else if constexpr (kIsTables) {
      // A refresh sets the pin anyway.
      if (word.load(std::memory_order_relaxed) != value) {
        return refresh(state, state.held.count_newest(), 0);
      }
    }
    // Pin first: once the count is seen unchanged, it is too late to stop the horizon.
    auto& newest = state.held.hold_newest();
    const std::uint64_t seen = look(word);
    if (seen != value) return refresh(state, newest, seen);
    ++state.hits;
    return PinnedSnapshot(newest);
  }

  // Makes the next `snapshot` call the source's `fill`, for a change that concerns only this
  // connection and counts as no completion. Handles that are alive keep their answers. Wait-free.
  void invalidate() { state().watch = internal::first_watch(*state().source); }

  // Returns how many calls of `snapshot` reused the last snapshot. Wait-free.
  [[nodiscard]] std::uint64_t hits() const { return state().hits; }

  // Returns how many snapshots the cache has built. Wait-free.
  [[nodiscard]] std::uint64_t rebuilds() const { return state().rebuilds; }

 protected:
  // For a reader of one of our tables.
  SnapshotCache(Source& source, typename Held::Pin pin, const auto& enrolment)
      : SnapshotCache(source, std::move(pin)) {
    state_->held.reader_pin().enrol(enrolment);
  }

 private:
  template <class>
  friend class ExpirableReader;
  friend struct internal::Importer;
  friend struct internal::Inside;

  static constexpr bool kIsTables = internal::WatchedSource<Source>;
  using Watch = decltype(internal::first_watch(std::declval<Source&>()));

  // On the heap, so that handles survive a move and no two readers write one cache line.
  struct alignas(internal::kPadding) State {
    State(Source& engine, typename Held::Pin pin)
        : source(&engine), watch(internal::first_watch(engine)), held(std::move(pin)) {}

    Source* source;
    Watch watch;
    std::uint64_t hits = 0;
    std::uint64_t rebuilds = 0;
    Held held;  // Last, since it is long.
  };

  static std::uint64_t look(const auto& word) {
    // Pairs with the engine's increment or a table's `finish`, and follows the pin's store in the
    // seq_cst order.
    return word.load(std::memory_order_seq_cst);
  }

  // An engine's pin may have 32 bits, where a very old xmin would lie in the future and hold
  // nothing. So this fills a snapshot without a pin, which stands if nothing has finished by the
  // time that it is pinned. Otherwise its xmin is the pin for a second one.
  [[gnu::noinline]] static PinnedSnapshot start_over(State& state) {
    PinnedSnapshot handle = refresh(state, state.held.count_newest(), look(*state.watch.word));
    const std::uint64_t seen = look(*state.watch.word);
    if (seen == state.watch.value) return handle;
    return refresh(state, *handle.entry_.release(), seen);
  }

  // Takes over a handle on `newest`, which is out of date. Out of line, so that `snapshot` is
  // small.
  [[gnu::noinline]] static PinnedSnapshot refresh(State& state, auto& newest, std::uint64_t seen) {
    PinnedSnapshot handle(newest);
    if constexpr (kIsTables) state.held.open_roster();
    auto& entry = state.held.unshare_newest();
    const bool overwrites_last = handle.entry_.release() == &entry;
    handle.entry_.reset(&entry);
    // Until `fill` has returned, the entry has no snapshot that anything may rely on.
    const auto forget = [&] { state.watch = internal::first_watch(*state.source); };
    if constexpr (kIsTables) {
      if (!overwrites_last) forget();
      const std::uint64_t xmin = internal::undo_on_throw(
          [&] { return state.source->fill(entry.snapshot, state.watch); }, forget);
      const auto& frontier = state.watch.frontier;
      state.held.reader_pin().roster().list(entry.listing, {frontier.rank, xmin, frontier.xmax});
      state.held.set_xmin(entry, xmin);
    } else {
      forget();
      state.held.set_xmin(entry, state.source->fill(entry.snapshot));
      // If `fill` saw later completions, the count has moved on and `seen` never matches again.
      state.watch.value = seen;
    }
    ++state.rebuilds;
    return handle;
  }

  // A handle on a snapshot that another reader took. `pins` must have this cache's pin.
  // `refusal(current, its_xmin)` gives an Error if that snapshot cannot be an earlier one than
  // `current`, and `fill(snapshot)` writes it. Over an engine's table, only the xmin is known.
  Result<PinnedSnapshot> adopt(auto& pins, const internal::SnapshotBounds& bounds, auto refusal,
                               auto fill) {
    auto& held = state().held;
    if (!pins.owns(held.pin())) {
      internal::misuse("an import: the reader belongs to another table or horizon");
    }
    const PinnedSnapshot current = snapshot();  // `insert_older` needs a handle on the newest.
    std::optional<Error> error = refusal(*current, current.entry_->xmin);
    if (error) return *std::move(error);
    PinnedSnapshot handle(held.insert_older(bounds));
    if constexpr (kIsTables) {
      error = pins.admit(held.pin(), bounds,
                         [&] { held.reader_pin().roster().list(handle.entry_->listing, bounds); });
    } else {
      error = pins.lower(held.pin(), bounds.xmin);
    }
    if (error) return *std::move(error);
    fill(handle.entry_->snapshot);
    return handle;
  }

  State& state() const {
    if (state_ == nullptr) internal::misuse("a reader was used after it had been moved from");
    return *state_;
  }

  std::unique_ptr<State> state_;
};

template <class Source, class Policy>
SnapshotCache(Source&, Pin<Policy>) -> SnapshotCache<Source, Policy>;
template <class Source, EnginePin OwnPin>
SnapshotCache(Source&, OwnPin) -> SnapshotCache<Source, OwnPin>;

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_CACHE_H_
