// A leader and a worker process share a manager. The worker begins a transaction on the leader's
// snapshot, writes and is killed. The leader sees who holds the horizon back, and cleans up.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <span>

#include "mvcckit/diagnosis.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/transaction_table.h"

using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>>;
using mvcckit::Isolation;

const Manager::Options capacities{.table = {.max_readers = 8, .max_running = 64}};

// The same bytes, at a new address for each call. Empty on failure, which the library then reports.
std::span<std::byte> map(int file) {
  const std::size_t bytes = mvcckit::shared_bytes<Manager>(capacities);
  if (ftruncate(file, static_cast<off_t>(bytes)) != 0) return {};
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return {};
  return {static_cast<std::byte*>(memory), bytes};
}

void undo(std::uint64_t /*xid*/) {}

void work(int file, const Manager::Transaction::Export& exported) {
  const auto manager = mvcckit::attach_to<Manager>(map(file), capacities).value();
  auto connection = manager->connect(static_cast<mvcckit::Owner>(getpid())).value();
  auto transaction =
      Manager::Transaction::begin_at(connection, Isolation::kRepeatableRead, exported, undo)
          .value();
  static_cast<void>(transaction.write([](std::uint64_t /*xid*/) { return raise(SIGKILL) == 0; }));
}

int main() {
  const int file = memfd_create("manager", 0);
  const auto manager = mvcckit::create_in<Manager>(map(file), capacities).value();
  auto connection = manager->connect().value();
  Manager::Transaction leader(connection, Isolation::kRepeatableRead, undo);
  const Manager::Transaction::Export exported = leader.export_start();

  const pid_t worker = fork();
  if (worker == 0) {
    work(file, exported);
    return 1;
  }
  waitpid(worker, nullptr, 0);
  leader.abort();

  auto& table = manager->table();
  std::printf("xid %" PRIu64 " holds the horizon back\n",
              mvcckit::horizon_holder(table).value().xid);
  if (!manager->reclaim(static_cast<mvcckit::Owner>(worker), undo)) return 1;
  std::printf("cleaned up; the horizon is at %" PRIu64 "\n", table.advance_horizon());
  return table.advance_horizon() == table.next_xid() ? 0 : 1;
}
