// The invalidation ring, at capacities of one and two.

#include <algorithm>
#include <array>
#include <vector>

#include "mvcckit/invalidation_ring.h"
#include "tests/model/checker.h"

namespace model::ring_model {
namespace {

// Two words, so that it can tear.
struct Message {
  std::uint64_t number;
  std::uint64_t copy;
};

// Message n says that `changes[n]` has been written. One producer numbers them from 1.
template <std::size_t kCapacity>
class OneProducer : public Execution {
 protected:
  using Ring = mvcckit::InvalidationRing<Message, kCapacity, Policy>;

  void publish(std::uint64_t count) {
    std::vector<Message> batch;
    for (; count > 0; --count) {
      changes_[++started_].write(1);
      batch.push_back({started_, started_});
    }
    ring_.publish(batch);
  }

  // `seen` is how many messages are behind the subscriber. Returns whether there was a reset.
  bool poll(typename Ring::Subscriber& subscriber, std::uint64_t& seen) {
    std::array<Message, 2> out{};
    const mvcckit::PollResult got = subscriber.poll(out);
    for (std::size_t i = 0; i < got.count; ++i) receive(out[i], seen);
    if (got.reset) MODEL_CHECK(got.count == 0 && started_ - seen > kCapacity);
    return got.reset;
  }

  void receive(const Message& message, std::uint64_t& seen) {
    MODEL_CHECK(message.number == message.copy && message.number == ++seen);
    MODEL_CHECK(changes_[seen].read() == 1);
  }

  Ring ring_;
  std::array<Plain, 6> changes_;
  std::uint64_t started_ = 0;
};

template <std::size_t kCapacity, std::uint64_t... kBatches>
struct Lapping : OneProducer<kCapacity> {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) return (this->publish(kBatches), ...);
    reset = this->poll(subscriber, seen);
  }

  void after() override {
    if (reset) return;
    const bool too_far_behind = this->started_ - seen > kCapacity;
    MODEL_CHECK(this->poll(subscriber, seen) == too_far_behind);
    MODEL_CHECK(subscriber.lag() == 0 && (too_far_behind || seen == this->started_));
  }

  typename OneProducer<kCapacity>::Ring::Subscriber subscriber = this->ring_.subscribe();
  std::uint64_t seen = 0;
  bool reset = false;
};

// A subscriber gets every change as a message, or else sees it when it loads its cache, which it
// does after subscribing and on each reset.
struct Reloading : OneProducer<2> {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      for (const std::uint64_t count : {1U, 2U, 1U}) {
        source.store(started_ + count, std::memory_order_relaxed);
        publish(count);
      }
      return;
    }
    subscriber = ring_.subscribe();
    reload();
    drain();
  }

  void after() override {
    drain();
    MODEL_CHECK(cached == started_);
  }

  void reload() { cached = source.load(std::memory_order_relaxed); }

  void drain() {
    const auto on_message = [this](const Message& message) {
      MODEL_CHECK(message.number == message.copy && message.number <= cached + 1);
      cached = std::max(cached, message.number);
    };
    subscriber.drain(on_message, [this] { reload(); });
  }

  Cell source{0};
  Ring::Subscriber subscriber = ring_.subscribe();
  std::uint64_t cached = 0;
};

// A poll and a drain must return, though the producer sleeps in the middle of a publish.
struct StalledProducer : OneProducer<2> {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      publish(2);
      return may_stall_during([this] { publish(1); });
    }
    if (!poll(subscriber, seen)) {
      subscriber.drain([this](const Message& message) { receive(message, seen); }, [] {});
    }
    resume();
  }

  Ring::Subscriber subscriber = ring_.subscribe();
  std::uint64_t seen = 0;
};

// One sends 1 and 2 together, the other sends 3.
struct TwoProducers : Execution {
  static constexpr unsigned kThreads = 3;
  using Numbers = std::vector<std::uint64_t>;

  void thread(unsigned index) override {
    if (index == 0) ring.publish(std::array<Message, 2>{{{1, 1}, {2, 2}}});
    if (index == 1) ring.publish({3, 3});
    if (index == 2) drain();
  }

  void drain() {
    const auto on_message = [this](const Message& message) {
      MODEL_CHECK(message.number == message.copy);
      got.push_back(message.number);
    };
    subscriber.drain(on_message, [] { MODEL_CHECK(false); });
    MODEL_CHECK(got.empty() || got.back() != 1);
  }

  void after() override {
    drain();
    MODEL_CHECK(got == Numbers({1, 2, 3}) || got == Numbers({3, 1, 2}));
  }

  mvcckit::MultiProducerRing<Message, 3, Policy, Lock> ring;
  decltype(ring)::Subscriber subscriber = ring.subscribe();
  Numbers got;
};

// A producer may die while it overwrites messages 1 and 2, and another publishes message 5. The
// subscriber gets whole messages in order, or a reset.
struct DyingProducer : Execution {
  static constexpr unsigned kThreads = 3;
  using Batch = std::array<Message, 2>;

  DyingProducer() { ring.publish(Batch{{{1, 1}, {2, 2}}}); }

  void thread(unsigned index) override {
    if (index == 0) died = may_die_during([&] { ring.publish(Batch{{{3, 3}, {4, 4}}}); });
    if (index == 1) ring.publish({5, 5});
    if (index == 2) drain();
  }

  void drain() {
    const auto on_message = [this](const Message& message) {
      MODEL_CHECK(message.number == message.copy);
      MODEL_CHECK(message.number == subscriber.position() || subscriber.position() > 2);
      got.push_back(message.number);
    };
    subscriber.drain(on_message, [] {});
  }

  void after() override {
    drain();
    MODEL_CHECK(!died || std::ranges::count(got, 3) + std::ranges::count(got, 4) == 0);
    MODEL_CHECK(subscriber.resets() > 0 || std::ranges::count(got, 5) == 1);
  }

  mvcckit::MultiProducerRing<Message, 2, Policy, Lock> ring;
  decltype(ring)::Subscriber subscriber = ring.subscribe();
  std::vector<std::uint64_t> got;
  bool died = false;
};

const bool added =
    add<Lapping<1, 1, 1>>("ring: lapped in the middle of a message", {exhaustive()}) &&
    add<Lapping<2, 1, 1>>("ring: exactly full", {exhaustive()}) &&
    add<Lapping<2, 2, 1>>("ring: a batch, then a lap", {exhaustive()}) &&
    add<Lapping<2, 1, 3>>("ring: a batch larger than the ring", {exhaustive()}) &&
    add<Reloading>("ring: subscribing and reloading during a publish", {bounded(4)}) &&
    add<StalledProducer>("ring: stalled producer", {bounded(3)}) &&
    add<DyingProducer>("ring: a producer dies", {bounded(1), random(50000)}) &&
    add<TwoProducers>("ring: two producers", {bounded(3)});

}  // namespace
}  // namespace model::ring_model
