// A program with a static abseil, and a plug-in with the shared one, which has another seed.
// tests/codegen/run builds this file as both.

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <string>

#include "mvcckit/snapshot.h"
#include "mvcckit/ssi.h"

constexpr std::uint64_t kCount = 200;

template <class Key>
struct Skew {
  mvcckit::Ssi<Key> ssi{{.partitions = 1}};
  typename mvcckit::Ssi<Key>::Session sessions[2] = {*ssi.open_session(), *ssi.open_session()};
};

struct Shared {
  mvcckit::Snapshot<> snapshot;
  Skew<std::uint64_t> numbers;
  Skew<std::string> strings;
};

// Returns this binary's hash of a number, and counts the running xids that seem to have finished.
extern "C" std::size_t read_all(Shared& shared, int& finished) {
  for (std::uint64_t i = 1; i <= kCount; ++i) {
    finished += shared.snapshot.had_finished(i << 20) ? 1 : 0;
    for (auto& session : shared.numbers.sessions) session.lock_tuple({}, i);
    for (auto& session : shared.strings.sessions) session.lock_tuple({}, std::to_string(i));
  }
  return absl::Hash<int>()(1);
}

int commits(auto& skew, const auto& key) {
  int count = 0;
  for (std::uint64_t xid = 1; auto& session : skew.sessions) {
    session.add_xid(xid++);
    const bool is_valid = session.wrote({}, key, mvcckit::kNoPage) && session.validate();
    is_valid ? session.commit() : session.abort();
    count += is_valid ? 1 : 0;
  }
  return count;
}

int main(int /*argc*/, char** argv) {
  Shared shared;
  std::vector<std::uint64_t> running;
  for (std::uint64_t i = 1; i <= kCount; ++i) running.push_back(i << 20);
  shared.snapshot.assign(1, running.back() + 1, running);
  int finished = shared.snapshot.had_finished(running[0]) ? 1 : 0;  // Builds the hash set here.
  for (auto& session : shared.numbers.sessions) session.begin({}, [] {});
  for (auto& session : shared.strings.sessions) session.begin({}, [] {});

  void* const plug_in = dlopen(argv[1], RTLD_NOW);
  const auto theirs = reinterpret_cast<decltype(&read_all)>(dlsym(plug_in, "read_all"));
  const bool seeds_differ = theirs(shared, finished) != absl::Hash<int>()(1);
  std::printf("seeds differ %d, finished %d, commits %d %d\n", seeds_differ, finished,
              commits(shared.numbers, std::uint64_t{7}), commits(shared.strings, "7"));
}
