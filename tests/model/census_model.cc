// A census beside new snapshots, imports and expiry. Each xid writes the next version of one row. A
// reader reads the version that it sees, and a cleaner overwrites those that its census does not
// need, so a wrong answer is a failed check and a missing order is a data race.

#include <array>
#include <optional>
#include <span>
#include <string>

#include "mvcckit/census.h"
#include "mvcckit/internal/table/roster.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/transaction_table.h"
#include "tests/model/checker.h"

namespace model::census_model {
namespace {

using Table = mvcckit::TransactionTable<Policy, Lock>;

class OneRow : public Execution {
 public:
  static constexpr unsigned kThreads = 2;

 protected:
  void update() { table_.finish(last_ = *table_.begin()); }

  void read(const mvcckit::Snapshot<>& snapshot) {
    MODEL_CHECK(versions_.at(snapshot.xmax() - 1).read() == 0);
  }

  void clean_up() {
    census_.take(table_, mvcckit::kNoSsi);
    for (std::uint64_t xid = 0; xid < last_; ++xid) {
      if (!census_.needs(mvcckit::CreatedBy(xid), mvcckit::ReplacedBy(xid + 1)))
        versions_.at(xid).write(1);
    }
  }

  void update_and_clean_up() {
    update();
    update();
    clean_up();
  }

  Table table_{{.max_readers = 3, .max_running = 2}};
  Table::Reader reader_ = *table_.open_reader();
  mvcckit::Census census_;
  std::uint64_t last_ = 0;
  std::array<Plain, 8> versions_;
};

// The reader's first snapshot stays open, so the horizon protects nothing that the model asks.
struct BesideALongSnapshot : OneRow {
  BesideALongSnapshot() { update(); }

  void thread(unsigned index) override {
    if (index == 0) return update_and_clean_up();
    read(*reader_.snapshot());
    read(*reader_.snapshot());
  }

  Table::PinnedSnapshot first = reader_.snapshot();
};

struct FromIdle : OneRow {
  FromIdle() { read(*reader_.snapshot()); }

  void thread(unsigned index) override {
    if (index == 0) return update_and_clean_up();
    auto snapshot = reader_.snapshot();
    read(*snapshot);
    snapshot = reader_.snapshot();
    read(*snapshot);
  }
};

// The slot goes to a reader, whose pin the cleaner may take for the standing pin's.
struct PinBecomesReader : OneRow {
  PinBecomesReader() { update(); }

  void thread(unsigned index) override {
    if (index == 0) return clean_up();
    MODEL_CHECK(versions_[0].read() == 0);
    pin.reset();
    next = table_.open_expirable_reader();
    table_.expire(next->id());
  }

  Table::Reader other = *table_.open_reader();
  std::optional<Table::StandingPin> pin = *table_.pin_at(1);
  std::optional<Table::ExpirableReader> next;
};

struct HandOver : OneRow {
  HandOver() {
    update();
    exported = reader_.snapshot();
    text = export_snapshot(table_, exported);
    update();
    clean_up();
  }

  void thread(unsigned index) override {
    if (index == 0) return update_and_clean_up();
    const auto imported = import_snapshot(table_, importer, text);
    MODEL_CHECK(imported.has_value());
    exported.reset();
    read(**imported);
  }

  Table::Reader importer = *table_.open_reader();
  Table::PinnedSnapshot exported;
  std::string text;
};

// The reader may look at a version as it is dropped, so that is an atomic link here.
template <bool kChecksAfterwards>
struct Expiring : OneRow {
  void thread(unsigned index) override {
    if (index == 0) {
      update();
      table_.expire(id);
      if (table_.advance_horizon() > 1) dropped.store(1, std::memory_order_release);
      return;
    }
    for (int round = 0; round < 2; ++round) {
      bool is_spoiled = false;
      const auto result = expirable.snapshot().read([&](const auto& view) {
        is_spoiled = !view.had_finished(1) && dropped.load(std::memory_order_acquire) == 1;
      });
      MODEL_CHECK(!is_spoiled || (kChecksAfterwards && !result));
    }
  }

  Table::ExpirableReader expirable = *table_.open_expirable_reader();
  mvcckit::ReaderId id = expirable.id();
  Cell dropped{0};
};

// The roster by itself, over a count of commits, with the steps of a refresh left out in turn.
template <bool kOpens, bool kPinsAgain>
struct Refresh : Execution {
  static constexpr unsigned kThreads = 2;

  Refresh() {
    writer.start(roster);
    writer.list(place, {0, 0, 0});
  }

  void thread(unsigned index) override {
    if (index == 1) {
      if (kOpens) writer.open();
      if (kPinsAgain) pin.store(0, std::memory_order_seq_cst);
      const std::uint64_t rank = commits.load(std::memory_order_seq_cst);
      writer.list(place, {rank, rank, rank});
      taken = rank;
      return;
    }
    commits.store(1, std::memory_order_seq_cst);
    commits.store(2, std::memory_order_seq_cst);
    pin.load(std::memory_order_seq_cst);
    const auto open = roster.read([&](const auto& one) {
      MODEL_CHECK(one.xmin == one.rank && one.xmax == one.rank);
      is_kept |= one.rank == 1;
    });
    is_kept |= open.rank <= 1;
  }

  void after() override { MODEL_CHECK(taken != 1 || is_kept); }

  mvcckit::internal::Roster<Policy> roster;
  mvcckit::internal::RosterWriter<Policy> writer;
  mvcckit::internal::Listing place;
  Cell commits{0};
  Cell pin{0};
  std::uint64_t taken = 0;
  bool is_kept = false;
};

// The snapshot with the rank 1 is being built. It takes the last place, and the next overflows.
template <bool kReadsBoundsLast>
struct Overflowing : Execution {
  static constexpr unsigned kThreads = 2;
  using Roster = mvcckit::internal::Roster<Policy>;

  Overflowing() {
    writer.start(roster);
    for (auto& older : std::span(listings).first(Roster::kPlaces - 1)) writer.list(older, {});
    writer.open();
  }

  void thread(unsigned index) override {
    if (index == 1) {
      writer.list(listings[Roster::kPlaces - 1], {1, 1, 1});
      writer.open();
      return writer.list(listings[Roster::kPlaces], {2, 2, 2});
    }
    bool is_listed = false;
    auto open = roster.read([&](const auto& one) { is_listed |= one.rank == 1; });
    if (kReadsBoundsLast) open.xmin = roster.read([](const auto& /*one*/) {}).xmin;
    MODEL_CHECK(is_listed || (open.rank <= 1 && open.xmin <= 1 && open.xmax >= 1));
  }

  Roster roster;
  mvcckit::internal::RosterWriter<Policy> writer;
  std::array<mvcckit::internal::Listing, Roster::kPlaces + 1> listings;
};

constexpr Expect kCaught = Expect::kCaught;

const bool added =
    add<BesideALongSnapshot>("census: new snapshots beside a long one", {random(30000)}) &&
    add<FromIdle>("census: an idle reader wakes", {bounded(1), random(20000)}) &&
    add<PinBecomesReader>("census: a pin's slot goes to a reader", {bounded(1), random(20000)}) &&
    add<HandOver>("census: an import while the exporter waits", {random(10000)}) &&
    add<Expiring<true>>("expiry: during a read", {bounded(1), random(10000)}) &&
    add<Expiring<false>>("wrong expiry: checked only before a read", {bounded(2)}, kCaught) &&
    add<Overflowing<false>>("roster: the places run out", {random(5000)}) &&
    add<Overflowing<true>>("wrong roster: bounds after the places", {random(5000)}, kCaught) &&
    add<Refresh<true, true>>("roster: a refresh", {bounded(4)}) &&
    add<Refresh<false, true>>("wrong roster: not opened", {bounded(4)}, kCaught) &&
    add<Refresh<true, false>>("wrong roster: the pin is not stored again", {bounded(4)}, kCaught);

}  // namespace
}  // namespace model::census_model
