// Editions and their buffers on their own. Each word of a edition is that edition's number.

#include "mvcckit/internal/commit_path/editions.h"
#include "mvcckit/internal/shared_memory/buffers.h"
#include "tests/model/checker.h"

namespace model::editions_model {
namespace {

template <unsigned kWriters, std::uint64_t kLast>
struct Publishing : Execution {
  static constexpr unsigned kThreads = kWriters + 1;
  using Editions = mvcckit::internal::Editions<Policy>;

  Publishing() { publish(1); }

  void thread(unsigned index) override {
    if (index == kWriters) {
      const std::uint64_t first = read();
      return MODEL_CHECK(read() >= first);
    }
    for (std::uint64_t edition = 2 + index; edition <= kLast; edition += kWriters) publish(edition);
  }

  void after() override { MODEL_CHECK(read() == kLast); }

  void publish(std::uint64_t edition) {
    editions.advance(writers, edition, /*waits=*/true, [&](auto& draft) {
      const auto buffer = draft.start(edition, 2);
      buffer.set(0, edition);
      buffer.set(1, edition);
      return buffer;
    });
  }

  std::uint64_t read() const {
    for (;;) {
      const auto buffer = editions.latest();
      const std::uint64_t words[] = {buffer[0], buffer[1]};
      if (!buffer.is_intact()) continue;
      MODEL_CHECK(words[0] == Editions::number_of(buffer) && words[1] == words[0]);
      return words[0];
    }
  }

  mvcckit::internal::Region region{4096};
  Editions editions{region, 2};
  Editions::Writers<Lock> writers{region, editions.buffers()};
};

const bool added = add<Publishing<1, 7>>("editions: a buffer is reused", {random(50000)}) &&
                   add<Publishing<2, 9>>("editions: two writers", {random(50000)});

}  // namespace
}  // namespace model::editions_model
