// The recipe for a cache under a lock in docs/guide/caches.md, and a near miss.

#include <mutex>
#include <optional>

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

constexpr Expect kCaught = Expect::kCaught;

const bool added = add<WithALock<true>>("recipe: with a lock", {bounded(1), random(20000)}) &&
                   add<WithALock<false>>("wrong recipe: reload under the older snapshot",
                                         {random(50000)}, kCaught);

}  // namespace
}  // namespace model::recipe_model
