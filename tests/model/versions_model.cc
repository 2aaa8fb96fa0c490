// Versions and their buffers on their own. Each word of a version is that version's number.

#include "mvcckit/internal/table/buffers.h"
#include "mvcckit/internal/table/versions.h"
#include "tests/model/checker.h"

namespace model {
namespace {

template <unsigned kWriters, std::uint64_t kLast>
struct Publishing : Execution {
  static constexpr unsigned kThreads = kWriters + 1;
  using Versions = mvcckit::internal::Versions<Policy>;

  Publishing() { publish(1); }

  void thread(unsigned index) override {
    if (index == kWriters) {
      const std::uint64_t first = read();
      return MODEL_CHECK(read() >= first);
    }
    for (std::uint64_t version = 2 + index; version <= kLast; version += kWriters) publish(version);
  }

  void after() override { MODEL_CHECK(read() == kLast); }

  void publish(std::uint64_t version) {
    versions.advance(writers, version, /*waits=*/true, [&](auto& draft) {
      const auto buffer = draft.start(version, 2);
      buffer.set(0, version);
      buffer.set(1, version);
      return buffer;
    });
  }

  std::uint64_t read() const {
    for (;;) {
      const auto buffer = versions.latest();
      const std::uint64_t words[] = {buffer[0], buffer[1]};
      if (!buffer.is_intact()) continue;
      MODEL_CHECK(words[0] == Versions::version_of(buffer) && words[1] == words[0]);
      return words[0];
    }
  }

  mvcckit::internal::Region region{Versions::bytes_for(2) + Versions::Writers<Lock>::bytes_for()};
  Versions versions{region, 2};
  Versions::Writers<Lock> writers{region, versions.buffers()};
};

const bool added = add<Publishing<1, 7>>("versions: a buffer is reused", {random(50000)}) &&
                   add<Publishing<2, 9>>("versions: two writers", {random(50000)});

}  // namespace
}  // namespace model
