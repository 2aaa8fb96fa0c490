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
#include <cinttypes>
#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/horizon.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/misuse.h"
#include "mvcckit/pin.h"
#include "mvcckit/pinned_snapshot.h"
#include "mvcckit/result.h"

namespace mvcckit {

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

MVCCKIT_INTERNAL_EXPLAINED(SourceArgument, SnapshotSource,
                           "Source must have Snapshot, completions() and fill(Snapshot&)")

// One connection's source of snapshots, which reuses its last snapshot while no xid has finished.
// `Source` is the type of the engine's table. `PolicyOrPin` is the AtomicU64Policy of the Horizon
// whose pin the cache takes, or else the type of an EnginePin. The constructor deduces both.
//
// A cache belongs to one thread at a time. It can be moved, and using it after a move is a misuse.
// It must outlive its handles, and must not outlive its source or a Horizon on the heap. Making and
// destroying a cache is lock-free, apart from allocation.
//
// After `a = std::move(b)`, the old handles of `a` may live until `b` is destroyed, which is all
// that `b` is then fit for. So a struct that holds a cache and then its handle can be assigned
// member by member.
template <internal::SourceArgument Source, internal::PinArgument PolicyOrPin = DefaultPolicy>
class SnapshotCache {
  using Held = internal::HeldSnapshots<typename Source::Snapshot, PolicyOrPin>;

 public:
  // The handle that `snapshot` returns.
  using PinnedSnapshot = mvcckit::PinnedSnapshot<typename Source::Snapshot, PolicyOrPin>;

  // Makes a cache over `source`, and takes over `pin`. `Held::GivenPin` is the `Pin` that a
  // Horizon's `open_pin` returns, or `PolicyOrPin` itself if that is an EnginePin.
  SnapshotCache(Source& source, typename Held::GivenPin pin)
      : state_(std::make_unique<State>(source, std::move(pin))) {}

  // Returns a handle on a snapshot that includes every xid that finished before this call. Any
  // number of handles may be alive. If the source's count of completions has changed, it calls the
  // source's `fill` once. With an EnginePin, a cache that is new, invalidated or long unused may
  // call `fill` twice. Wait-free, apart from `fill` and allocation.
  [[gnu::always_inline]] PinnedSnapshot snapshot() { return state_->snapshot(); }

  // Makes the next `snapshot` call the source's `fill`, for a change that concerns only this
  // connection and counts as no completion. Handles that are alive keep their answers. Wait-free.
  void invalidate() { state_->filled_at = kNever; }

  // Returns how many calls of `snapshot` reused the last snapshot. Wait-free.
  [[nodiscard]] std::uint64_t hits() const { return state_->hits; }

  // Returns how many snapshots the cache has built. Wait-free.
  [[nodiscard]] std::uint64_t rebuilds() const { return state_->rebuilds; }

  // For the library's own parts. `import_snapshot` has the contract.
  Result<PinnedSnapshot> adopt(auto& pins, typename Source::Snapshot& snapshot,
                               std::uint64_t xmin) {
    return state_->adopt(pins, snapshot, xmin);
  }

 private:
  static constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

  struct alignas(internal::kPadding) State final : Held {
    using Entry = typename Held::Entry;

    State(Source& engine, typename Held::GivenPin given)
        : Held(std::move(given)),
          source(&engine),
          completions(std::addressof(engine.completions())) {
      if constexpr (!EnginePin<PolicyOrPin>) {
        if (!this->pin()) internal::misuse("SnapshotCache: the pin has been moved from");
      }
      this->start_with(entries.first());
    }

    [[gnu::always_inline]] PinnedSnapshot snapshot() {
      const auto& counter = *completions;
      const std::uint64_t then = filled_at;
      if constexpr (EnginePin<PolicyOrPin>) {
        const std::uint64_t since = counter.load(std::memory_order_relaxed) - then;
        if (!this->any_handles() && (then == kNever || since > 1 << 16)) return start_over();
      }
      // Pin first: once the count is seen unchanged, it is too late to stop the horizon.
      Entry& newest = this->hold_newest();
      if (const std::uint64_t now = count(counter); now != then) return refresh(now);
      ++hits;
      return this->handle_on(newest);
    }

    static std::uint64_t count(const auto& counter) {
      // Pairs with the engine's increment, and follows the pin's store in the seq_cst order.
      return counter.load(std::memory_order_seq_cst);
    }

    // Takes over the handle that has been counted. Out of line, so that `snapshot` is small.
    [[gnu::noinline]] PinnedSnapshot refresh(std::uint64_t now) {
      PinnedSnapshot handle =
          this->handle_on(this->replace_newest([this](Entry& entry, bool /*is_reused*/) {
            filled_at = kNever;  // In case `fill` throws.
            const std::uint64_t xmin = source->fill(entry.snapshot);
            if (xmin < entry.xmin) {
              internal::misuse("fill returned xmin %" PRIu64 " after %" PRIu64
                               "; it must not go back or wrap",
                               xmin, entry.xmin);
            }
            internal::check_pinnable(xmin);
            this->word();  // An engine's `fill` may take any time.
            return xmin;
          }));
      // If `fill` saw later completions, the count has moved on and `now` never matches again.
      filled_at = now;
      ++rebuilds;
      return handle;
    }

    // An engine's pin may have 32 bits, where a very old xmin would lie in the future and hold
    // nothing. So this fills a snapshot without a pin, which stands if nothing has finished by the
    // time that it is pinned. Otherwise its xmin is the pin for a second one.
    [[gnu::noinline]] PinnedSnapshot start_over() {
      this->count_newest();
      PinnedSnapshot handle = refresh(count(*completions));
      const std::uint64_t now = count(*completions);
      if (now == filled_at) return handle;
      this->count_newest();
      handle.reset();
      return refresh(now);
    }

    Result<PinnedSnapshot> adopt(auto& pins, typename Source::Snapshot& theirs,
                                 std::uint64_t xmin) {
      if (!pins.owns(this->pin()))
        internal::misuse("an import: the reader belongs to another table or horizon");
      const PinnedSnapshot current = snapshot();
      if (xmin > this->newest().xmin) return internal::not_finished_here(this->newest().xmin);
      PinnedSnapshot handle = this->insert_older(xmin);
      if (std::optional<Error> error = pins.lower(this->pin(), xmin)) return *std::move(error);
      this->entry_of(handle)->snapshot = std::move(theirs);
      pins.origin_reports()().add(*handle.origin());
      return handle;
    }

    Entry& new_entry() override { return entries.add(); }
    bool has_handles() const { return entries.has_handles(); }

    Source* source;
    decltype(std::addressof(source->completions())) completions;
    std::uint64_t filled_at = kNever;  // The count before the newest snapshot was filled.
    std::uint64_t hits = 0;
    std::uint64_t rebuilds = 0;
    internal::EntryPool<Entry> entries;  // Last, since it is long.
  };

  internal::ConnectionState<State> state_;
};

template <class Source, class Policy>
SnapshotCache(Source&, Pin<Policy>) -> SnapshotCache<Source, Policy>;
template <class Source, EnginePin OwnPin>
SnapshotCache(Source&, OwnPin) -> SnapshotCache<Source, OwnPin>;

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_CACHE_H_
