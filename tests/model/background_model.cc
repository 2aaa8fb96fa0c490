// The main horizon and read pins, beside a background xid. Each later xid writes the next version
// of one row. A cleaner overwrites the versions that the main horizon lets go, so a wrong horizon
// is a failed check and a missing order is a data race.

#include <array>
#include <atomic>
#include <string>

#include "mvcckit/snapshot_import.h"
#include "mvcckit/transaction_table.h"
#include "tests/model/checker.h"

namespace model::background_model {
namespace {

using Table = mvcckit::TransactionTable<Policy, Lock>;

class BesideBackground : public Execution {
 public:
  static constexpr unsigned kThreads = 2;

 protected:
  BesideBackground() {
    update();
    clean_up();
  }

  void update() {
    const std::uint64_t xid = *table_.begin();
    newest_.store(xid, std::memory_order_seq_cst);
    table_.finish(xid);
  }

  void clean_up() {
    const mvcckit::Horizons horizons = table_.advance_horizons();
    MODEL_CHECK(horizons.full == background_);
    for (; dropped_ + 1 < horizons.main; ++dropped_) versions_.at(dropped_).write(1);
  }

  void update_and_clean_up_twice() {
    for (int round = 0; round < 2; ++round) update(), clean_up();
  }

  void read(std::uint64_t xid) { MODEL_CHECK(versions_.at(xid).read() == 0); }

  Table table_{{.max_readers = 2, .max_running = 4}};
  std::uint64_t background_ = *table_.begin_background();
  Table::Reader reader_ = *table_.open_reader();
  Cell newest_{0};
  std::uint64_t dropped_ = 0;
  std::array<Plain, 8> versions_;
};

struct Snapshots : BesideBackground {
  void thread(unsigned index) override {
    if (index == 0) return update_and_clean_up_twice();
    for (int turn = 0; turn < 2; ++turn) read(reader_.snapshot()->xmax() - 1);
  }
};

struct ReadPins : BesideBackground {
  void thread(unsigned index) override {
    if (index == 0) return update_and_clean_up_twice();
    for (int turn = 0; turn < 2; ++turn) {
      pin.hold();
      read(newest_.load(std::memory_order_seq_cst));
      pin.release();
    }
  }

  Table::ReadPin pin = *table_.open_read_pin();
};

// The import may fail, since its exporter has gone.
struct LateImport : BesideBackground {
  void thread(unsigned index) override {
    if (index == 0) return update_and_clean_up_twice();
    if (const auto imported = import_snapshot(table_, reader_, text)) read((*imported)->xmax() - 1);
  }

  std::string text = export_snapshot(table_, reader_.snapshot());
};

const bool added =
    add<Snapshots>("main horizon: beside new snapshots", {bounded(1), random(10000)}) &&
    add<ReadPins>("main horizon: beside a read pin", {bounded(1), random(10000)}) &&
    add<LateImport>("main horizon: beside an import", {bounded(1), random(5000)});

}  // namespace
}  // namespace model::background_model
