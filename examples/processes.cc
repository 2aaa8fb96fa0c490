// A leader and a worker process share a table. The worker adopts the leader's snapshot, begins a
// transaction and is killed. The leader sees who holds the horizon back, and cleans up.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <span>
#include <string>

#include "mvcckit/diagnosis.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/transaction_table.h"

using Table = mvcckit::TransactionTable<>;

const mvcckit::TableOptions capacities{.max_readers = 8, .max_running = 64};

// The same bytes, at a new address for each call. Empty on failure, which the library then reports.
std::span<std::byte> map(int file) {
  const std::size_t bytes = mvcckit::shared_bytes<Table>(capacities);
  if (ftruncate(file, static_cast<off_t>(bytes)) != 0) return {};
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return {};
  return {static_cast<std::byte*>(memory), bytes};
}

void work(int file, const std::string& exported, std::uint64_t xid) {
  const auto table = mvcckit::attach_to<Table>(map(file), capacities).value();
  const auto me = static_cast<mvcckit::Owner>(getpid());
  auto reader = table->open_reader(me).value();
  const auto snapshot = mvcckit::import_snapshot(*table, reader, exported).value();
  if (!snapshot->had_finished(xid) && table->begin(me)) raise(SIGKILL);
}

int main() {
  const int file = memfd_create("table", 0);
  const auto table = mvcckit::create_in<Table>(map(file), capacities).value();
  auto reader = table->open_reader().value();
  auto snapshot = reader.snapshot();
  const std::uint64_t xid = table->begin().value();
  table->finish(xid);

  const std::string exported = mvcckit::export_snapshot(*table, snapshot);
  const pid_t worker = fork();
  if (worker == 0) {
    work(file, exported, xid);
    return 1;
  }
  waitpid(worker, nullptr, 0);
  snapshot.reset();

  const mvcckit::HorizonHolder holder = mvcckit::horizon_holder(*table).value();
  std::printf("process %" PRIu64 " holds the horizon at %" PRIu64 "\n",
              static_cast<std::uint64_t>(holder.pin_owner.value()), holder.xid);

  const auto dead = static_cast<mvcckit::Owner>(worker);
  table->reclaim(dead);
  table->finish(table->xids_left_by(dead));  // Once the engine has undone their writes.
  std::printf("cleaned up; the horizon is at %" PRIu64 "\n", table->advance_horizon());
  return table->advance_horizon() == table->next_xid() ? 0 : 1;
}
