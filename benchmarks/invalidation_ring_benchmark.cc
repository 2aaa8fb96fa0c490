// Publishing and reading 16-byte invalidations.

#include <array>
#include <chrono>
#include <memory>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/ours.h"
#include "benchmarks/rivals/queues.h"
#include "mvcckit/invalidation_ring.h"

namespace bench::invalidation_ring_benchmark {
namespace {

using rivals::Message;
using rivals::Sinval;
using enum rivals::SinvalKind;

using OurRing = OurQueue<mvcckit::InvalidationRing<Message, rivals::kQueueSize>>;
using OurMultiProducerRing = OurQueue<mvcckit::MultiProducerRing<Message, rivals::kQueueSize>>;

// Every thread drains, and sends once in `period` turns; never if that is zero.
template <class Queue>
class Poll {
 public:
  Poll(std::size_t period, std::size_t threads) : period_(period), queue_(threads) {}

  void run(benchmark::State& state) {
    const auto reader = static_cast<std::size_t>(state.thread_index());
    const std::size_t period = period_;
    std::size_t turn = 0;
    std::uint64_t sum = 0;
    repeat(state, [&] {
      if (period != 0 && ++turn == period) {
        turn = 0;
        queue_.publish({reader, 1});
      }
      queue_.drain(reader, [&](const Message& m) { sum += m.key + m.xid; }, [&] { ++sum; });
    });
    require(period != 0 || sum == 0, "a message from nowhere");
    benchmark::DoNotOptimize(sum);
  }

 private:
  std::size_t period_;
  Queue queue_;
};

// One thread publishes 256 messages, `kBatch` at a time, then drains 80 subscribers. The halves are
// timed apart: for each message published, and for each message delivered.
template <class Queue, std::size_t kBatch>
void broadcast(benchmark::State& state) {
  constexpr std::size_t kSubscribers = 80;
  constexpr std::uint64_t kMessages = 256;
  using Clock = std::chrono::steady_clock;
  const auto queue = std::make_unique<Queue>(kSubscribers);
  std::array<Message, kBatch> batch;
  batch.fill({kMessages - 1, 1});
  std::chrono::duration<double, std::nano> publishing{}, draining{};
  for (auto _ : state) {
    const Clock::time_point start = Clock::now();
    for (std::uint64_t i = 0; i < kMessages; i += kBatch) {
      kBatch == 1 ? queue->publish(Message{i, kMessages - i}) : queue->publish(batch);
    }
    const Clock::time_point middle = Clock::now();
    std::uint64_t sum = 0;
    for (std::size_t reader = 0; reader < kSubscribers; ++reader) {
      queue->drain(reader, [&](const Message& m) { sum += m.key + m.xid; }, [] {});
    }
    draining += Clock::now() - middle;
    publishing += middle - start;
    require(sum == kSubscribers * kMessages * kMessages, "lost messages");
  }
  const double published = static_cast<double>(state.iterations()) * kMessages;
  state.counters["Publish, ns"] = publishing.count() / published;
  state.counters["Drain, ns"] = draining.count() / published / kSubscribers;
}

template <class Queue>
void add_polls(const std::string& name) {
  add_contended<Poll<Queue>>("IdlePoll/" + name, 0);
  add_contended<Poll<Queue>>("PollAndSend/" + name, 100);
}

template <class Queue>
void add_broadcasts(const std::string& name) {
  add("Broadcast/" + name + "/1", broadcast<Queue, 1>);
  add("Broadcast/" + name + "/64", broadcast<Queue, 64>);
}

const bool registered = at_start([] {
  add_polls<OurMultiProducerRing>("mvcckit");
  add_polls<Sinval<kSharedLock>>("shared_lock");
  add_polls<Sinval<kReaderLock>>("reader_lock");
  add_polls<Sinval<kFlags>>("sinval");
  add_broadcasts<OurRing>("mvcckit");
  add_broadcasts<OurMultiProducerRing>("mvcckit_multi_producer");
  add_broadcasts<Sinval<kFlags>>("sinval");
  add_broadcasts<rivals::BoostQueues>("boost_spsc");
});

}  // namespace
}  // namespace bench::invalidation_ring_benchmark
