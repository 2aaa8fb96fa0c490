// Kills the durable example's primary or its replica at random moments, spoils the log's unflushed
// tail, and restarts or promotes. Then it checks that the same test notices a wrong commit order.
//
// usage: crashtest COUNT SEED

#include <poll.h>

#include <cstdlib>
#include <iterator>
#include <map>
#include <memory>
#include <stdexcept>

#include "absl/cleanup/cleanup.h"
#include "tests/log/crash_node.h"
#include "tests/support/processes.h"
#include "tests/support/seeded_run.h"

namespace mvcckit {
namespace {

using Clock = std::chrono::steady_clock;

void require(bool condition, const char* fault) {
  if (!condition) throw std::runtime_error(fault);
}

// The order without a queue: each committer finishes for itself, once its record is durable.
class EachForItself {
 public:
  using Options = CommitQueueOptions;

  EachForItself(const internal::Region& /*region*/, Options /*options*/) {}
  static void check(Options /*options*/) {}

  Result<> enqueue(std::span<const std::uint64_t> xids, Lsn lsn) {
    const std::lock_guard guard(mutex_);
    waiting_[lsn].assign(xids.begin(), xids.end());
    return std::monostate();
  }

  CommitStatus wait(auto& table, Lsn lsn, std::chrono::duration<double> /*timeout*/,
                    const auto& /*finished*/) {
    const std::lock_guard guard(mutex_);
    table.core().finish(waiting_.extract(lsn).mapped());
    return CommitStatus::kCommitted;
  }

  static void withdraw(Lsn /*lsn*/) {}
  static void flushed(auto& /*table*/, Lsn /*lsn*/, const auto& /*finished*/) {}
  static void fail() {}
  static std::vector<std::uint64_t> waiting_xids() { return {}; }

 private:
  std::mutex mutex_;
  std::map<Lsn, std::vector<std::uint64_t>> waiting_;
};

// Every snapshot so far, of both sides and from before each crash.
class Sightings {
 public:
  void add(const Sighting& seen, bool has_csns) {
    store::Value total = 0;
    for (const store::Value count : seen.commits) total += count;
    const auto [place, is_new] = by_total_.try_emplace(total, seen);
    const auto check = [&](const Sighting& earlier, const Sighting& later) {
      require(std::ranges::equal(earlier.commits, later.commits, std::less_equal()), kNotNested);
      require(!has_csns || (earlier.commits == later.commits ? earlier.csn == later.csn
                                                             : earlier.csn < later.csn),
              "a CSN means different things in two snapshots");
    };
    if (!is_new) return check(place->second, seen);
    if (place != by_total_.begin()) check(std::prev(place)->second, seen);
    if (std::next(place) != by_total_.end()) check(seen, std::next(place)->second);
  }

  store::Value commits() const { return by_total_.empty() ? 0 : by_total_.rbegin()->first; }

  static constexpr const char* kNotNested = "two snapshots are not nested";

 private:
  std::map<store::Value, Sighting> by_total_;
};

template <class Queue>
class Supervisor {
  static constexpr bool kIsOrdered = !std::is_same_v<Queue, EachForItself>;

 public:
  Supervisor(std::filesystem::path directory, unsigned seed)
      : directory_(std::move(directory)), random_(seed) {
    std::filesystem::create_directory(directory_);
    checked(pipe(pipe_.data()), "pipe");
  }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { std::ranges::for_each(pipe_, close); }

  void run(unsigned crashes) {
    std::unique_ptr<Child> primary = start(), replica = start();
    promote(*primary);
    std::array<unsigned, 3> counts{};
    for (unsigned crash = 0; crash < crashes; ++crash) {
      // Some crashes come during a start or a recovery.
      listen(std::chrono::microseconds(random_() % 60'000), /*for_a_commit=*/random_() % 4 != 0);
      const std::size_t kind = random_() % counts.size();
      ++counts[kind];
      require((kind == 0 ? replica : primary)->kill() == Child::kKilled, "a process has failed");
      if (kind != 0) {
        spoil_tail();
        primary = kind == 1 ? start() : std::exchange(replica, nullptr);
        promote(*primary);
      }
      if (kind != 1) replica = start();
    }
    listen({}, /*for_a_commit=*/true);
    require(primary->kill() == Child::kKilled && replica->kill() == Child::kKilled,
            "a process has failed");
    require(crashes < 10 || witness_.replayed > 0, "no replica has replayed anything");
    std::printf(
        "crashtest: %u passed: %u of the replica, %u with a restart and %u with a promotion\n"
        "  %lld commits, %u spoiled tails, %llu prepared transactions recovered and %llu replicas "
        "behind a cut\n",
        crashes, counts[0], counts[1], counts[2], static_cast<long long>(sightings_.commits()),
        spoiled_, static_cast<unsigned long long>(witness_.recovered),
        static_cast<unsigned long long>(witness_.laggards));
  }

 private:
  std::unique_ptr<Child> start() {
    return std::make_unique<Child>([this, seed = static_cast<unsigned>(random_())]() {
      for (int tries = 0; tries < 1000; ++tries) {
        try {
          CrashNode<Queue>(directory_, witness_, pipe_[1], seed)
              .run(/*saves_checkpoints=*/kIsOrdered);
        } catch (const durable::LostRecords&) {
          ++witness_.laggards;
        }
      }
      return 1;
    });
  }

  void listen(Clock::duration time, bool for_a_commit) {
    const Clock::time_point start = Clock::now();
    const store::Value before = acknowledged();
    while (Clock::now() < start + time || (for_a_commit && acknowledged() == before)) {
      require(Clock::now() < start + std::chrono::seconds(20), "nothing commits");
      pollfd ready{pipe_[0], POLLIN, 0};
      if (checked(poll(&ready, 1, 1), "poll") == 0) continue;
      std::array<Sighting, 100> batch{};
      const auto bytes = checked(static_cast<int>(read(pipe_[0], &batch, sizeof(batch))), "read");
      for (const Sighting& seen :
           std::span(batch).first(static_cast<unsigned>(bytes) / sizeof(Sighting))) {
        sightings_.add(seen, kIsOrdered);
      }
    }
  }

  store::Value acknowledged() const {
    store::Value total = 0;
    for (const auto& count : witness_.acknowledged) total += count;
    return total;
  }

  // As a power cut would, it keeps, drops or garbles what was written after the last flush.
  void spoil_tail() {
    const durable::File log(directory_ / "log");
    const std::uint64_t flushed = durable::File(directory_ / "flushed").first_word();
    const std::uint64_t tail = log.size() - flushed;
    if (tail == 0 || random_() % 4 == 0) return;
    ++spoiled_;
    const std::uint64_t at = flushed + random_() % tail;
    random_() % 2 == 0 ? log.cut_at(random_() % 2 == 0 ? flushed : at) : log.write(at, "torn");
  }

  // First it reads off the disk which xids and CSNs the new primary must not use.
  void promote(const Child& node) {
    const auto note = [this](const durable::Record& record) {
      store::Xid next = std::max(witness_.first_free_xid.load(), record.checkpoint.next_xid);
      for (const store::Xid xid : record.xids) next = std::max(next, xid + 1);
      witness_.first_free_xid = next;
    };
    const durable::File log(directory_ / "log");
    const std::uint64_t flushed = durable::File(directory_ / "flushed").first_word();
    if (std::uint64_t offset = 0; std::filesystem::exists(directory_ / "checkpoint")) {
      const durable::File file(directory_ / "checkpoint");
      const durable::Record image = file.read(offset, file.size()).value();
      durable_next_xid_ = std::max(durable_next_xid_, image.checkpoint.next_xid);
      checked_to_ = std::max(checked_to_, image.replay_from);
    }
    // A recovery that is cut short may lose a record that is whole but not yet flushed.
    witness_.first_free_xid = durable_next_xid_;
    witness_.highest_csn = static_cast<std::uint64_t>(csn_at(Lsn{checked_to_}));
    for (std::uint64_t offset = checked_to_; const auto record = log.read(offset, log.size());) {
      note(*record);
      witness_.highest_csn = static_cast<std::uint64_t>(csn_at(Lsn{offset}));
      if (offset <= flushed) checked_to_ = offset, durable_next_xid_ = witness_.first_free_xid;
    }

    witness_.primary = node.pid();
  }

  std::filesystem::path directory_;
  std::mt19937 random_;
  SharedFile memory_{sizeof(Witness)};
  Witness& witness_ = *new (memory_.map().data()) Witness{};
  std::array<int, 2> pipe_{};
  Sightings sightings_;
  std::uint64_t checked_to_ = 0;
  store::Xid durable_next_xid_ = 0;
  unsigned spoiled_ = 0;
};

// A history that random crashes seldom give, in which the log never hears of the first abort.
void check_silent_aborts(const std::filesystem::path& directory) {
  std::filesystem::create_directory(directory);
  const auto put = [](durable::Database<>& database, store::Value value, auto end) {
    auto connection = database.connect();
    durable::Database<>::Transaction transaction(connection, store::Level::kSerializable);
    transaction.put(database.table(), 1, value);
    require(end(transaction), "a transaction has failed");
  };
  durable::Database<> replica(directory);
  {
    durable::Database<> primary(directory);
    require(primary.promote().empty(), "a new database has a transaction in doubt");
    put(primary, 1, [](auto& /*transaction*/) { return true; });
    primary.save_checkpoint();
  }
  require(replica.promote().empty(), "a transaction that never prepared is in doubt");
  put(replica, 2, [&](auto& transaction) {
    require(transaction.xids().front() > 1, "an xid on disk is used again");
    return replica.prepare(transaction) && replica.abort_prepared(transaction);
  });
  put(replica, 3, [&](auto& transaction) { return replica.commit(transaction); });
  require(durable::Database<>(directory).promote().empty(), "an aborted prepare has come back");
}

void run(unsigned count, unsigned seed) {
  std::string directory = std::filesystem::temp_directory_path() / "crashtest-XXXXXX";
  checked(mkdtemp(directory.data()) == nullptr ? -1 : 0, "mkdtemp");
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(directory); };
  check_silent_aborts(directory + "/aborts");
  Supervisor<CommitQueue<>>(directory + "/ordered", seed).run(count);
  std::fflush(stdout);
  try {
    Supervisor<EachForItself>(directory + "/unordered", seed).run(1000);
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()) != Sightings::kNotNested) throw;
    std::printf("crashtest: with commits out of log order it fails, as it must: %s\n",
                error.what());
    return;
  }
  require(false, "commits out of log order went unnoticed");
}

}  // namespace
}  // namespace mvcckit

int main(int argc, char** argv) {
  const auto [count, seed] = mvcckit::read_seeded_run(argc, argv, "crashtest", "COUNT");
  try {
    mvcckit::run(count, seed);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "crashtest: FAILED: %s\n", error.what());
    return 1;
  }
}
