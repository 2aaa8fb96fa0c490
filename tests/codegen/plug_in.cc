// A program with a static abseil, and a plug-in with the shared one, which has another seed.
// tests/codegen/run builds this file as both.

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <string>

#include "mvcckit/log_checkpoint.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"
#include "mvcckit/xid_set.h"

constexpr std::uint64_t kCount = 200;

template <class Key>
struct Skew {
  mvcckit::Ssi<Key> ssi;
  typename mvcckit::Ssi<Key>::Session sessions[2] = {*ssi.open_session(), *ssi.open_session()};
};

struct Shared {
  mvcckit::XidSet<> running;
  Skew<std::uint64_t> numbers;
  Skew<std::wstring> strings;  // Of a type that only abseil hashes.
};

// Returns this binary's hash of a number, and counts the running xids that seem to have finished.
extern "C" std::size_t read_all(Shared& shared, int& finished) {
  for (std::uint64_t i = 1; i <= kCount; ++i) {
    finished += shared.running.contains(i << 20) ? 0 : 1;
    for (auto& session : shared.numbers.sessions) session.lock_tuple({}, i);
    for (auto& session : shared.strings.sessions) session.lock_tuple({}, std::to_wstring(i));
  }
  return absl::Hash<int>()(1);
}

extern "C" void take_a_snapshot(mvcckit::TransactionTable<>& table) {
  static_cast<void>(table.open_reader().value().snapshot());
}

bool validates_on_a_follower(decltype(&take_a_snapshot) take) {
  mvcckit::TransactionTable<> table(mvcckit::following({}));
  mvcckit::Ssi<std::uint64_t> ssi;
  auto session = ssi.open_session().value();
  session.begin({}, [&] { take(table); });
  const bool is_valid = session.validate();
  session.abort();
  return is_valid;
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
  shared.running.assign(running);
  int finished = shared.running.contains(running[0]) ? 0 : 1;  // Builds the hash set here.
  for (auto& session : shared.numbers.sessions) session.begin({}, [] {});
  for (auto& session : shared.strings.sessions) session.begin({}, [] {});

  void* const plug_in = dlopen(argv[1], RTLD_NOW);
  const auto theirs = reinterpret_cast<decltype(&read_all)>(dlsym(plug_in, "read_all"));
  const bool seeds_differ = theirs(shared, finished) != absl::Hash<int>()(1);
  if (validates_on_a_follower(
          reinterpret_cast<decltype(&take_a_snapshot)>(dlsym(plug_in, "take_a_snapshot")))) {
    std::puts("validates on a follower");
  }
  std::printf("seeds differ %d, finished %d, commits %d %d\n", seeds_differ, finished,
              commits(shared.numbers, std::uint64_t{7}), commits(shared.strings, L"7"));
}
