// What a part takes from the system: address space, memory, and room in a file.

#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "mvcckit/commit_log.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/shared_memory.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::pages_test {
namespace {

using Table = TransactionTable<>;
constexpr std::size_t kMiB = std::size_t{1} << 20;

// A file of `size` bytes, of which `mapped` are mapped.
class File {
 public:
  File(int descriptor, std::size_t size, std::size_t mapped) : descriptor_(descriptor) {
    EXPECT_EQ(ftruncate(descriptor, static_cast<off_t>(size)), 0);
    memory = {static_cast<std::byte*>(
                  mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)),
              mapped};
  }
  File(int descriptor, std::size_t size) : File(descriptor, size, size) {}
  File(const File&) = delete;
  ~File() {
    munmap(memory.data(), memory.size());
    close(descriptor_);
  }

  std::size_t backed_bytes() const {
    struct stat status{};
    fstat(descriptor_, &status);
    return static_cast<std::size_t>(status.st_blocks) * 512;
  }

  std::span<std::byte> memory;

 private:
  int descriptor_;
};

int anonymous() { return memfd_create("part", 0); }

int named() {
  std::string path = testing::TempDir() + "partXXXXXX";
  const int descriptor = mkstemp(path.data());
  unlink(path.c_str());
  return descriptor;
}

class Pages : public testing::Test {
 protected:
  void SetUp() override {
    // An emulator accepts any advice, and an old kernel lacks the one that takes pages.
    const File file(anonymous(), 0, 4096);
    if (internal::back(file.memory))
      GTEST_SKIP() << "this system cannot tell whether a file backs a page";
  }
};

TEST(DefaultParts, FitInAContainersSharedMemory) {
  EXPECT_LT(
      shared_bytes<CsnTable<>>() + shared_bytes<CommitLog<>>() + shared_bytes<CommitQueue<>>(),
      64 * kMiB);
}

TEST_F(Pages, OfAnAnonymousFileFollowTheLoadAndNotTheCapacity) {
  const auto backed_bytes = [](const TableOptions& options) {
    const File file(anonymous(), shared_bytes<Table>(options));
    const auto table = create_in<Table>(file.memory, options).value();
    auto reader = table->open_reader().value();
    for (int i = 0; i < 100'000; ++i) {
      table->finish(table->begin(Owner{1}).value());
      EXPECT_EQ(reader.snapshot()->xmin(), table->advance_horizon());
    }
    return file.backed_bytes();
  };
  EXPECT_LT(backed_bytes({.max_readers = 33'000, .max_running = 1U << 20}),
            2 * backed_bytes({.max_readers = 2, .max_running = 1024}));
}

TEST_F(Pages, OfPrivateMemoryAreWipedAndLeftUntouched) {
  const std::size_t bytes = shared_bytes<CommitLog<>>();
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span memory(static_cast<std::byte*>(start), bytes);
  std::ranges::fill(memory, std::byte{0xff});
  EXPECT_TRUE(create_in<CommitLog<>>(memory).value()->aborted_xids().empty());
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::vector<unsigned char> is_resident(bytes / page + 1);
  ASSERT_EQ(mincore(start, bytes, is_resident.data()), 0);
  // Each touched page may be a transparent huge one.
  EXPECT_LT(static_cast<std::size_t>(std::ranges::count(is_resident, 1)) * page, bytes / 4);
  munmap(start, bytes);
}

TEST_F(Pages, OfANamedFileAreAllTakenAtOnce) {
  const File file(named(), shared_bytes<Table>());
  ASSERT_TRUE(create_in<Table>(file.memory));
  EXPECT_GE(file.backed_bytes(), file.memory.size());
}

TEST_F(Pages, ThatAFileLacksAreRefused) {
  const std::size_t bytes = shared_bytes<Table>();
  for (const int descriptor : {anonymous(), named()}) {
    const File file(descriptor, bytes / 2, bytes);
    const auto table = create_in<Table>(file.memory);
    ASSERT_FALSE(table);
    EXPECT_EQ(table.error().code, Error::kTooSmall);
    EXPECT_EQ(table.error().message, "the memory's file cannot hold " + std::to_string(bytes) +
                                         " bytes: it is too short, or its file system is full");
  }
}

TEST(UsedMemory, GivesANewPartThatKnowsNothingOfTheOld) {
  const CommitLogOptions options{.capacity = 1U << 20, .max_running = 1000};
  const std::size_t bytes = shared_bytes<CommitLog<>>(options);
  for (const int descriptor : {anonymous(), named()}) {
    const File file(descriptor, bytes + 2 * kSharedAlignment);
    std::ranges::fill(file.memory, std::byte{0xff});
    const auto log = create_in<CommitLog<>>(file.memory.subspan(kSharedAlignment), options).value();
    for (std::uint64_t i = 0; i < 16'000; ++i) log->mark_aborted(64 * i);
    EXPECT_EQ(log->aborted_xids().size(), 16'000U);
    EXPECT_EQ(file.memory[kSharedAlignment - 1], std::byte{0xff});
    EXPECT_EQ(file.memory[kSharedAlignment + bytes], std::byte{0xff});
  }
}

TEST_F(Pages, OfAPartOnTheHeapDoNotCountAgainstFork) {
  // The kilobytes of private mappings that the system has promised to back.
  const auto promised = [] {
    std::ifstream maps("/proc/self/smaps");
    std::size_t sum = 0;
    std::size_t size = 0;
    for (std::string line; std::getline(maps, line);) {
      if (line.starts_with("Size:")) size = std::stoul(line.substr(5));
      if (line.starts_with("VmFlags:") && line.find(" ac") != line.npos) sum += size;
    }
    return sum;
  };
  const std::size_t before = promised();
  const Table table;
  const CommitLog<> log;
  EXPECT_LT(promised(), before + 4096);
}

TEST(ADefaultLock, IsRefusedToAnotherPidNamespaceOrCLibraryButNotToAReadOnlyView) {
  using Header = internal::RegionHeader<std::atomic<std::uint32_t>>;
  const auto problem = [](internal::LockRealm creator, internal::LockRealm other) {
    Header header;
    header.seal({"Part", {}, creator});
    const std::optional<Error> error = header.mismatch({"Part", {}, other});
    return error ? error->message : "";
  };
  EXPECT_EQ(problem({5, 1}, {5, 1}), "");
  EXPECT_EQ(problem({5, 1}, {0, 1}), "");
  EXPECT_EQ(problem({5, 1}, {5, 2}),
            "the part was made with another C library, and its default lock works only with one");
  EXPECT_EQ(
      problem({5, 1}, {6, 1}),
      "the part was made in another PID namespace, and its default lock works only within one");

  using Ring = MultiProducerRing<int, 8>;
  const File file(anonymous(), shared_bytes<Ring>());
  ASSERT_TRUE(create_in<Ring>(file.memory));
  const int status =
      Child([&] {
        if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) return 77;
        return Child([&] {
                 return !attach_to<Ring>(file.memory) && attach_read_only<Ring>(file.memory) ? 0
                                                                                             : 1;
               })
            .wait();
      }).wait();
  if (status == 77) GTEST_SKIP() << "this process may make no PID namespace";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace mvcckit::pages_test
