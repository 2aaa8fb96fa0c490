// Everything that sleeps on a Signal. A lost wake-up shows as a deadlock.

#include <array>
#include <chrono>
#include <string>

#include "mvcckit/subscriber_registry.h"
#include "mvcckit/waiters.h"
#include "tests/model/referee.h"

namespace model::signal_model {
namespace {

constexpr auto kForever = std::chrono::hours::max();
using Ring = mvcckit::InvalidationRing<std::uint64_t, 2, Policy>;

// The two xids share a signal, so a waiter may be woken for the other one.
template <class Table, unsigned kCount>
struct WaitingForXids : Referee<Table> {
  static constexpr unsigned kThreads = kCount;
  WaitingForXids() : Referee<Table>({.max_readers = 1, .max_running = 2}) {}

  void run(Thread& me, unsigned index) override {
    if (index > 0) {
      MODEL_CHECK(waiters.wait(this->table_, xids[index - 1], kForever));
      return this->ask_if_running(me, xids[index - 1]);
    }
    for (unsigned i = 0; i < kThreads - 1; ++i) {
      this->finish(me, {xids[i]});
      waiters.notify(xids[i]);
    }
  }

  Xids xids = {this->begin(), this->begin()};
  mvcckit::internal::BasicXidWaiters<Futex, 1> waiters;
};

// Each producer notifies, and the subscriber waits for all their messages.
template <unsigned kProducers>
struct WaitingForMessages : Execution {
  static constexpr unsigned kThreads = kProducers + 1;

  void thread(unsigned index) override {
    if (index < kProducers) {
      ring.publish(index);
      return waiters.notify();
    }
    while (subscriber.position() < kProducers) {
      MODEL_CHECK(waiters.wait(subscriber, kForever));
      const std::uint64_t before = subscriber.position();
      subscriber.drain([](std::uint64_t) {}, [] { MODEL_CHECK(false); });
      MODEL_CHECK(subscriber.position() > before);
    }
  }

  mvcckit::MultiProducerRing<std::uint64_t, 2, Policy, Lock> ring;
  Ring::Subscriber subscriber = ring.subscribe();
  mvcckit::internal::BasicMessageWaiters<Futex> waiters;
};

// Two threads look for a laggard at once. It is woken once, and its drain then catches up.
struct WakingALaggard : Execution {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned index) override {
    if (index == 2) {
      MODEL_CHECK(member.wait_until_woken(kForever));
      member.drain([](std::uint64_t) {}, [] { MODEL_CHECK(false); });
      return MODEL_CHECK(!member.wait_until_woken({}));
    }
    if (index == 0) ring.publish(std::array<std::uint64_t, 2>{});
    if (registry.wake_laggard(ring, 1) == mvcckit::Owner{7}) ++wakes;
  }

  void after() override { MODEL_CHECK(wakes == 1); }

  Ring ring;
  mvcckit::internal::BasicSubscriberRegistry<Ring, Policy, Futex> registry{1};
  decltype(registry)::Member member = *registry.join(ring, mvcckit::Owner{7});
  int wakes = 0;
};

template <class Table>
bool add_all(const std::string& name) {
  return add<WaitingForXids<Table, 2>>(name + "sleeping until an xid finishes", {bounded(2)}) &&
         add<WaitingForXids<Table, 3>>(name + "two sleepers on one signal", {random(30000)});
}

const bool added =
    add_all<TransactionTable>("bitmap: ") && add_all<CsnTable>("csn: ") &&
    add<WaitingForMessages<1>>("ring: sleeping until a message", {exhaustive()}) &&
    add<WaitingForMessages<2>>("ring: two notifiers", {bounded(2), random(30000)}) &&
    add<WakingALaggard>("registry: two producers wake a laggard", {bounded(2), random(30000)});

}  // namespace
}  // namespace model::signal_model
