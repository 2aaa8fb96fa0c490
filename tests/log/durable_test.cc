// The durable example on a disk that fails. The linker sends the example's writes and syncs here.

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <list>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "examples/durable/database.h"
#include "examples/durable/files.h"
#include "examples/store/store.h"
#include "gtest/gtest.h"

namespace durable {
namespace {

using Keys = std::set<store::Key>;
using store::Level;
using Connection = Database<>::Connection;
using Transaction = Database<>::Transaction;

std::string contents(const std::filesystem::path& path) {
  std::string bytes(static_cast<std::size_t>(std::filesystem::file_size(path)), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void replace(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

int io_error() {
  errno = EIO;
  return -1;
}

// A directory whose log is treated as Linux treats a file, with the real file as the page cache. A
// sync writes only the dirty pages. One that fails writes some of them, and marks all as clean.
// Calls on the other files can fail too, but what they write is never lost.
class Disk {
 public:
  explicit Disk(unsigned seed = 0) : random_(seed) {
    std::string name = std::filesystem::temp_directory_path() / "durable_test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("mkdtemp failed");
    directory_ = name;
    replace(log(), "");
    current = this;
  }
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk() {
    current = nullptr;
    std::filesystem::remove_all(directory_);
  }

  const std::filesystem::path& directory() const { return directory_; }
  std::filesystem::path log() const { return directory_ / "log"; }

  // Makes one call fail, after `calls` more writes, cuts and syncs have succeeded.
  void fail_after(int calls) { calls_left_ = calls; }
  void stop_failing() { calls_left_ = -1; }

  // Some of the cache's clean pages go, and are read from the medium again.
  void evict() {
    std::string cache = contents(log());
    std::string medium = medium_;
    medium.resize(cache.size());
    for (std::size_t at = 0; at < cache.size(); at += kPage) {
      if (!dirty_.contains(at) && coin()) cache.replace(at, kPage, medium, at, kPage);
    }
    replace(log(), cache);
  }

  // Nobody syncs the `flushed` word, so it may go back to the start.
  void cut_power() {
    write_back(/*is_whole=*/false);
    replace(log(), medium_);
    if (coin()) replace(directory_ / "flushed", "");
  }

  bool fails() { return calls_left_-- == 0; }

  void wrote(int file, std::size_t start, std::size_t size) {
    if (!is_log(file)) return;
    for (std::size_t at = start - start % kPage; at < start + size; at += kPage) dirty_.insert(at);
  }

  int sync(int file) {
    const bool has_failed = fails();
    if (is_log(file)) write_back(!has_failed);
    return has_failed ? io_error() : 0;
  }

  static inline Disk* current = nullptr;

 private:
  static constexpr std::size_t kPage = 512;

  bool coin() { return random_() % 2 == 0; }

  bool is_log(int file) const {
    struct stat given{}, named{};
    return fstat(file, &given) == 0 && stat(log().c_str(), &named) == 0 &&
           given.st_ino == named.st_ino;
  }

  void write_back(bool is_whole) {
    std::string cache = contents(log());
    if (is_whole || cache.size() > medium_.size()) medium_.resize(cache.size());
    cache.resize(medium_.size());
    for (const std::size_t at : std::exchange(dirty_, {})) {
      if (at < cache.size() && (is_whole || coin())) medium_.replace(at, kPage, cache, at, kPage);
    }
  }

  std::filesystem::path directory_;
  std::mt19937 random_;
  std::string medium_;
  std::set<std::size_t> dirty_;  // Where each dirty page starts.
  int calls_left_ = -1;
};

// A database that has been opened and promoted, with its clients.
struct Primary {
  explicit Primary(const Disk& disk, std::size_t max_prepared = 8)
      : database(disk.directory(), max_prepared) {}

  // Writes `count` rows from `first` on, and leaves the transaction open.
  Transaction& write(store::Key first, store::Key count = 1, Level level = Level::kRepeatableRead) {
    Transaction& transaction =
        transactions.emplace_back(connections.emplace_back(database.connect()), level);
    for (store::Key key = first; key < first + count; ++key) {
      EXPECT_EQ(transaction.put(database.table(), key, 1), store::Status::kOk);
    }
    return transaction;
  }

  void commit(Transaction& transaction) { EXPECT_TRUE(database.commit(transaction)); }
  void prepare(Transaction& transaction) { EXPECT_TRUE(database.prepare(transaction)); }

  Transaction& recover(const Record& record) {
    return transactions.emplace_back(
        database.recover(connections.emplace_back(database.connect()), record));
  }

  void hang_up() {
    transactions.clear();
    connections.clear();
  }

  Keys keys() {
    Connection connection = database.connect();
    Transaction transaction(connection, Level::kRepeatableRead);
    Keys found;
    for (const auto& row : transaction.scan(database.table(), 0, 1'000'000)) {
      found.insert(row.first);
    }
    return found;
  }

  Database<> database;
  std::vector<Record> in_doubt = database.promote();
  std::list<Connection> connections;
  std::list<Transaction> transactions;
};

// Leaves a record of many pages in the cache, of which the medium has only some.
void fail_a_flush(Disk& disk) {
  Primary primary(disk);
  primary.commit(primary.write(1));
  disk.fail_after(1);
  EXPECT_THROW(primary.commit(primary.write(1000, 500)), std::system_error);
}

TEST(DurableTest, ACommitAfterAFailedFlushAndARestartSurvivesAPowerCut) {
  Disk disk;
  fail_a_flush(disk);
  Keys seen;
  {
    Primary primary(disk);
    primary.commit(primary.write(2));
    seen = primary.keys();
  }
  disk.cut_power();
  EXPECT_EQ(Primary(disk).keys(), seen);
}

TEST(DurableTest, AReplicaCanTakeOverAfterAFailedFlush) {
  Disk disk;
  Database<> replica(disk.directory());
  fail_a_flush(disk);
  while (replica.replay_one()) {
  }
  EXPECT_TRUE(replica.promote().empty());
  disk.cut_power();
  EXPECT_EQ(Primary(disk).keys().size(), 501U);
}

TEST(DurableTest, ARecoveryMayFailAtAnyCall) {
  bool has_failed = true;
  for (int calls = 0; has_failed; ++calls) {
    Disk disk;
    fail_a_flush(disk);
    disk.fail_after(calls);
    try {
      const Primary primary(disk);
      has_failed = false;
    } catch (const std::system_error&) {
      has_failed = true;
    }
    disk.stop_failing();
    const Keys seen = Primary(disk).keys();
    disk.cut_power();
    EXPECT_EQ(Primary(disk).keys(), seen) << calls;
  }
}

TEST(DurableTest, ATornTailStaysCutAfterAPowerCut) {
  Disk disk;
  const File log(disk.log());
  log.write(0, std::string(2000, 'x'));
  log.sync();
  EXPECT_EQ(Primary(disk).keys(), Keys{});
  disk.cut_power();
  EXPECT_EQ(log.size(), 0U);
}

TEST(DurableTest, EveryWriterThrowsOnceTheLogHasFailed) {
  Disk disk;
  Primary primary(disk);
  disk.fail_after(1);
  EXPECT_THROW(primary.commit(primary.write(1)), std::runtime_error);
  EXPECT_THROW(primary.commit(primary.write(2)), std::runtime_error);
  EXPECT_THROW(primary.prepare(primary.write(3)), std::runtime_error);
  EXPECT_THROW(primary.database.save_checkpoint(), std::runtime_error);
  EXPECT_EQ(primary.keys(), Keys{});
}

TEST(DurableTest, ACheckpointKeepsNothingOfALongerDraft) {
  Disk disk;
  replace(disk.directory() / "draft", std::string(10'000, 'x'));
  Primary(disk).database.save_checkpoint();
  const File checkpoint(disk.directory() / "checkpoint");
  std::uint64_t end = 0;
  EXPECT_TRUE(checkpoint.read(end, checkpoint.size()));
  EXPECT_EQ(end, checkpoint.size());
}

TEST(DurableTest, ReplayDoesNotSkipARecordThatItCannotApply) {
  Disk disk;
  const std::string bytes = Record{Record::Kind::kAbort, {store::Xid{1} << 40}}.to_bytes();
  replace(disk.log(), bytes);
  File(disk.directory() / "flushed").first_word() = bytes.size();
  Database<> replica(disk.directory());
  EXPECT_THROW(replica.replay_one(), std::runtime_error);
  EXPECT_THROW(static_cast<void>(replica.promote()), std::runtime_error);
}

TEST(DurableTest, ACheckpointKeepsItsTally) {
  const Disk disk;
  for (const store::Key key : {1, 2}) {
    Primary primary(disk);
    primary.commit(primary.write(key));
    primary.database.save_checkpoint();
  }
  const File file(disk.directory() / "checkpoint");
  std::uint64_t offset = 0;
  const auto tally = file.read(offset, file.size()).value().checkpoint.tally;
  ASSERT_TRUE(tally);
  EXPECT_EQ(tally->since, Lsn{0});
  EXPECT_EQ(tally->xids, 2U);
}

TEST(DurableTest, FilesWithoutTalliesOpen) {
  const Disk disk;
  const auto bytes = [](std::initializer_list<std::uint64_t> words) {
    return std::string(reinterpret_cast<const char*>(words.begin()), 8 * words.size());
  };
  // These are the files of a database that wrote row 1, saved a checkpoint, and wrote row 2.
  replace(disk.log(), bytes({10, 3196483311, 3, 0, 0, 0, 0, 1, 0, 0}) +
                          bytes({14, 1898533263, 0, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 0}) +
                          bytes({10, 2033586987, 3, 0, 0, 0, 192, 2, 0, 0}) +
                          bytes({14, 527403342, 0, 1, 2, 1, 2, 1, 1, 0, 0, 1, 0, 0}));
  replace(disk.directory() / "checkpoint",
          bytes({13, 1108326582, 4, 0, 1, 1, 1, 1, 0, 192, 2, 0, 192}));
  for (const store::Key key : {3, 4, 5}) {
    Primary primary(disk);
    primary.commit(primary.write(key));
    if (key == 4) primary.database.save_checkpoint();
  }
  EXPECT_EQ(Primary(disk).keys(), (Keys{1, 2, 3, 4, 5}));
  std::filesystem::remove(disk.directory() / "checkpoint");
  EXPECT_EQ(Primary(disk).keys(), (Keys{1, 2, 3, 4, 5}));
}

TEST(DurableTest, ACheckpointFreesTheLogUpToTheOldestPreparedTransaction) {
  const Disk disk;
  const auto first_used_byte = [&] { return contents(disk.log()).find_first_not_of('\0'); };
  Database<> laggard(disk.directory());
  {
    Primary primary(disk);
    primary.commit(primary.write(0, 1000));
    primary.database.save_checkpoint(/*kept=*/0);
    const std::size_t before_prepare = contents(disk.log()).size();
    EXPECT_GT(first_used_byte(), 24'000U);
    primary.prepare(primary.write(1000));
    primary.commit(primary.write(2000, 1000));
    primary.database.save_checkpoint(/*kept=*/0);
    EXPECT_LE(first_used_byte(), before_prepare);
  }
  EXPECT_THROW(laggard.replay_one(), LostRecords);
  {
    Primary primary(disk);
    primary.commit(primary.recover(primary.in_doubt.at(0)));
    primary.database.save_checkpoint(/*kept=*/0);
    EXPECT_GT(first_used_byte(), 48'000U);
  }
  EXPECT_EQ(Primary(disk).keys().size(), 2001U);
}

TEST(DurableTest, ACheckpointThatMakesNoSenseThrows) {
  const Disk disk;
  const Record image{.kind = Record::Kind::kImage, .checkpoint = {.next_xid = 5, .running = {7}}};
  replace(disk.directory() / "checkpoint", image.to_bytes());
  EXPECT_THROW(Database<>{disk.directory()}, std::runtime_error);
}

// Prepares `count` transactions, which is the limit, and then stops without a word to the log.
void prepare_many(const Disk& disk, std::size_t count, Level level) {
  Primary primary(disk, count);
  for (store::Key key = 0; std::cmp_less(key, count); ++key) {
    primary.prepare(primary.write(key, 1, level));
    primary.hang_up();
  }
  EXPECT_THROW(primary.prepare(primary.write(1000)), std::runtime_error);
}

TEST(DurableTest, AsManyAsCanPrepareAreRecoveredBesideAllClients) {
  for (const Level level : {Level::kRepeatableRead, Level::kSerializable}) {
    const Disk disk;
    prepare_many(disk, 200, level);
    Primary primary(disk, 200);
    std::list<Connection> others;
    while (others.size() < 127) others.push_back(primary.database.connect());
    for (const Record& each : primary.in_doubt)
      primary.commit(primary.recover(each)), primary.hang_up();
    EXPECT_EQ(primary.keys().size(), 200U);
  }
}

TEST(DurableTest, APromotionThatRunsOutOfRoomLosesNothing) {
  const Disk disk;
  prepare_many(disk, 130, Level::kSerializable);
  Database<> small(disk.directory(), 1);
  EXPECT_THROW(static_cast<void>(small.promote()), std::runtime_error);

  EXPECT_EQ(Primary(disk, 130).in_doubt.size(), 130U);
}

TEST(DurableTest, ARecoveredTransactionThatNobodyDecidesStaysPrepared) {
  for (const Level level : {Level::kRepeatableRead, Level::kSerializable}) {
    const Disk disk;
    prepare_many(disk, 3, level);
    {
      Primary primary(disk);
      primary.commit(primary.recover(primary.in_doubt[0]));
      primary.recover(primary.in_doubt[1]);
      primary.hang_up();
      primary.commit(primary.write(10));
      primary.database.save_checkpoint();
    }
    Primary primary(disk);
    EXPECT_EQ(primary.keys(), (Keys{0, 10}));
    EXPECT_EQ(primary.in_doubt.size(), 2U);
  }
}

// What the clients have been told. Each transaction writes rows of its own, and is known by the
// first. While a call has not returned, either outcome is right.
struct Promises {
  Keys committed, prepared, aborted;
  store::Key next = 0;
};

void live_one_life(const Disk& disk, Promises& promises, std::mt19937& random) {
  Primary primary(disk);
  const Keys seen = primary.keys();
  ASSERT_TRUE(std::ranges::includes(seen, promises.committed));
  promises.committed = seen;
  Keys in_doubt;
  for (auto& each : primary.in_doubt) in_doubt.insert(each.rows.front().first);
  ASSERT_TRUE(std::ranges::includes(in_doubt, promises.prepared));
  promises.prepared = in_doubt;
  for (const store::Key key : promises.aborted) {
    ASSERT_FALSE(seen.contains(key) || in_doubt.contains(key));
  }

  for (auto& each : primary.in_doubt) {
    const store::Key key = each.rows.front().first;
    promises.prepared.erase(key);
    const bool commits = random() % 2 == 0;
    Transaction& found = primary.recover(each);
    EXPECT_TRUE(commits ? primary.database.commit(found) : primary.database.abort_prepared(found));
    (commits ? promises.committed : promises.aborted).insert(key);
  }
  for (int step = 0; step < 3; ++step) {
    if (random() % 4 == 0) primary.database.save_checkpoint(/*kept=*/0);
    const store::Key key = promises.next += 64;
    Transaction& transaction = primary.write(key, static_cast<store::Key>(1 + random() % 64));
    const bool commits = random() % 3 != 0;
    commits ? primary.commit(transaction) : primary.prepare(transaction);
    (commits ? promises.committed : promises.prepared).insert(key);
  }
}

TEST(DurableTest, NoRunOfFailuresBreaksAPromise) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Disk disk(seed);
    std::mt19937 random(seed);
    Promises promises;
    for (int life = 0; life < 20; ++life) {
      disk.fail_after(static_cast<int>(random() % 20));
      try {
        ASSERT_NO_FATAL_FAILURE(live_one_life(disk, promises, random));
      } catch (const std::system_error& error) {
        ASSERT_EQ(error.code(), std::errc::io_error);
      }
      if (random() % 4 == 0) disk.evict();
      if (random() % 4 == 0) disk.cut_power();
    }
    disk.stop_failing();
    disk.cut_power();
    ASSERT_NO_FATAL_FAILURE(live_one_life(disk, promises, random));
  }
}

}  // namespace

// These are the names that the linker's --wrap gives to a call and to its original.
ssize_t real_pwrite(int file, const void* bytes, std::size_t size, off_t at) asm("__real_pwrite");
ssize_t wrap_pwrite(int file, const void* bytes, std::size_t size, off_t at) asm("__wrap_pwrite");
int real_ftruncate(int file, off_t size) asm("__real_ftruncate");
int wrap_ftruncate(int file, off_t size) asm("__wrap_ftruncate");
int wrap_fdatasync(int file) asm("__wrap_fdatasync");
int wrap_fsync(int file) asm("__wrap_fsync");

ssize_t wrap_pwrite(int file, const void* bytes, std::size_t size, off_t at) {
  const bool has_failed = Disk::current->fails();
  if (has_failed) size /= 2;  // Half of the bytes still reach the cache.
  Disk::current->wrote(file, static_cast<std::size_t>(at), size);
  const ssize_t result = real_pwrite(file, bytes, size, at);
  return has_failed ? io_error() : result;
}

int wrap_ftruncate(int file, off_t size) {
  return Disk::current->fails() ? io_error() : real_ftruncate(file, size);
}

int wrap_fdatasync(int file) { return Disk::current->sync(file); }
int wrap_fsync(int file) { return Disk::current->sync(file); }

}  // namespace durable
