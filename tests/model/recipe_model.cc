// The two recipes for keeping a cache fresh in docs/guide/caches.md, and four near misses.

#include <mutex>
#include <optional>
#include <vector>

#include "mvcckit/invalidation_ring.h"
#include "mvcckit/transaction_table.h"
#include "tests/model/checker.h"

namespace model::recipe_model {
namespace {

// One transaction changes one object. Its cached value is whether that change was visible.
class OneChange : public Execution {
 public:
  static constexpr unsigned kThreads = 2;

 protected:
  using Ring = mvcckit::InvalidationRing<std::uint64_t, 1, Policy>;

  mvcckit::TransactionTable<Policy, Lock> table_{{.max_readers = 1, .max_running = 1}};
  decltype(table_)::Reader reader_ = *table_.open_reader();
  Ring ring_;
  std::uint64_t xid_ = *table_.begin();
  std::optional<bool> cached_;
};

template <bool kSnapshotAfterDrain>
struct WithALock : OneChange {
  void thread(unsigned index) override {
    if (index == 1) return read();
    const std::lock_guard guard(lock);
    table_.finish(xid_);
    ring_.publish(xid_);
    changed = true;
  }

  void after() override { read(); }

  void read() {
    auto snapshot = reader_.snapshot();
    const std::lock_guard guard(lock);
    subscriber.drain([this](std::uint64_t) { cached_.reset(); }, [this] { cached_.reset(); });
    if (kSnapshotAfterDrain) snapshot = reader_.snapshot();
    if (!cached_) cached_ = snapshot->had_finished(xid_);
    MODEL_CHECK(*cached_ == changed);
  }

  Lock lock;
  Ring::Subscriber subscriber = ring_.subscribe();
  bool changed = false;
};

enum class Slip { kNone, kIgnoresVersions, kPublishesFirst };

template <Slip kSlip>
struct WithoutALock : OneChange {
  void thread(unsigned index) override {
    if (index == 0) {
      if (kSlip != Slip::kPublishesFirst) is_written.store(1, std::memory_order_relaxed);
      ring_.publish(xid_);
      if (kSlip == Slip::kPublishesFirst) is_written.store(1, std::memory_order_relaxed);
      if (choose(2) == 1) ring_.publish(0);  // About something else. It may force a reset.
      return table_.finish(xid_);
    }
    subscriber = ring_.subscribe();
    read();
  }

  void after() override { read(); }

  void read() { read_under(reader_.snapshot()); }

  void read_under(const decltype(table_)::PinnedSnapshot& snapshot) {
    subscriber.drain([this](std::uint64_t xid) { pending |= xid == xid_; },
                     [this] { cached_.reset(); });
    if (pending && snapshot->had_finished(xid_)) {
      pending = false;
      cached_.reset();
    }
    if (!cached_) {
      cached_ = snapshot->had_finished(xid_);
      const bool passes_a_version = !*cached_ && is_written.load(std::memory_order_relaxed) == 1;
      pending |= passes_a_version && kSlip != Slip::kIgnoresVersions;
    }
    MODEL_CHECK(*cached_ == snapshot->had_finished(xid_));
  }

  Ring::Subscriber subscriber = ring_.subscribe();
  bool pending = false;
  Cell is_written{0};
};

// The cache is filled before the change begins.
struct Warm : WithoutALock<Slip::kNone> {
  Warm() { cached_ = false; }

  void thread(unsigned index) override { index == 0 ? WithoutALock::thread(0) : read(); }
};

// The entry is loaded under a new snapshot, and then used under an old one.
struct GoingBack : Warm {
  void thread(unsigned index) override {
    if (index == 0) return Warm::thread(0);
    const auto older = reader_.snapshot();
    read();
    read_under(older);
  }
};

constexpr Expect kCaught = Expect::kCaught;

const bool added =
    add<WithALock<true>>("recipe: with a lock", {bounded(1), random(20000)}) &&
    add<WithoutALock<Slip::kNone>>("recipe: without a lock, subscribing",
                                   {bounded(1), random(20000)}) &&
    add<Warm>("recipe: without a lock, warm", {bounded(1), random(20000)}) &&
    add<WithALock<false>>("wrong recipe: reload under the older snapshot", {random(50000)},
                          kCaught) &&
    add<WithoutALock<Slip::kIgnoresVersions>>(
        "wrong recipe: ignore the versions that a load passes", {random(50000)}, kCaught) &&
    add<WithoutALock<Slip::kPublishesFirst>>("wrong recipe: publish before writing",
                                             {random(50000)}, kCaught) &&
    add<GoingBack>("wrong recipe: go back to an older snapshot", {random(50000)}, kCaught);

}  // namespace
}  // namespace model::recipe_model
