// What the connections of a manager tell each other, and the catalog cache beside a serializable
// writer. Each has a near miss.

#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/catalog_cache.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/internal/transaction/log_marks.h"
#include "tests/model/checker.h"

namespace model::transaction_model {

namespace {

using mvcckit::internal::Stage;
using Word = mvcckit::internal::OrderedWord<Policy>;
using Tenancy = mvcckit::internal::Tenancy<Policy>;

// Connection i has the xid i.
template <unsigned kConnections>
struct Slots : Execution {
  static mvcckit::ReaderId id(unsigned index, std::uint64_t tenure = 2) {
    return mvcckit::ReaderId{tenure * mvcckit::internal::kMaxSlots + index};
  }

  Slots() {
    for (unsigned i = 0; i < kConnections; ++i) {
      slots.open(id(i)).set(Stage::kBusy);
      slots.at(id(i))->first.publish(i + 1);
    }
  }

  mvcckit::internal::Region region{4096};
  mvcckit::internal::ConnectionSlots<Policy> slots{region, kConnections};
};

// The connection works on its rows in two statements, and prepares. The terminator undoes them.
template <bool kWakesBlindly>
struct Terminated : Slots<1> {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    const Tenancy slot = slots.at(id(0));
    if (index == 1) {
      asked = slot.ask_to_end();
      if (asked != Stage::kEnding) return;
      MODEL_CHECK(rows.read() == 1);
      rows.write(0);
      return slots.open(id(0, 4)).set(Stage::kIdle);  // The slot's next connection.
    }
    rows.write(1);
    if (!slot.move(Stage::kBusy, Stage::kIdle)) return;
    if (kWakesBlindly ? !slot.is(Stage::kIdle) : !slot.move(Stage::kIdle, Stage::kBusy)) return;
    if (kWakesBlindly) slot.set(Stage::kBusy);
    if (!kWakesBlindly) rows.write(2);
    has_prepared = slot.move(Stage::kBusy, Stage::kPrepared);
  }

  void after() override { MODEL_CHECK(has_prepared == (asked == Stage::kPrepared)); }

  Plain rows;
  Stage asked{};
  bool has_prepared = false;
};

// A waiter that has found the version under the latch learns of the abort.
template <bool kTellsBeforeUndo>
struct Watched : Slots<2> {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0 && kTellsBeforeUndo) slots.tell_aborted(0);
    latch.lock();
    if (index == 0) has_version = false;
    if (index == 1) has_watched = has_version;
    if (index == 1 && has_watched) slots.watch(slots.at(id(1)), 0);
    latch.unlock();
    if (index == 0 && !kTellsBeforeUndo) slots.tell_aborted(0);
  }

  void after() override { MODEL_CHECK(!has_watched || slots.at(id(1))->watched.get() == 0); }

  Lock latch;
  bool has_version = true;
  bool has_watched = false;
};

// Each waits for the next. With `kLength` below 3, the last waits for an xid that has no holder.
template <unsigned kLength, bool kLooksFirst = false>
struct Cycle : Slots<3> {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned index) override {
    const auto holder_of = [this](std::uint64_t xid) {
      return xid < 3 ? &slots.in_reach()[static_cast<std::size_t>(xid)] : nullptr;
    };
    const std::uint64_t writer = index < kLength ? (index + 1) % 3 : 3;
    const Tenancy mine = slots.at(id(index));
    mine->watched.publish(writer + 1);
    if (kLooksFirst) {
      deadlocks +=
          holder_of(writer)->awaited.get() != 0 && holder_of((writer + 1) % 3)->awaited.get() != 0;
      return mine->awaited.announce(writer + 1);
    }
    deadlocks +=
        !slots.try_await(mine, writer, holder_of, [](std::uint64_t /*xid*/) { return true; });
  }

  void after() override { MODEL_CHECK((deadlocks != 0) == (kLength == 3)); }

  int deadlocks = 0;
};

// Xid 0 began after LSN 0. It commits at LSN 1, and xid 1 begins and runs on, while two cleaners
// cut.
template <bool kNextXidFirst>
struct Cut : Execution {
  static constexpr unsigned kThreads = 3;

  struct Table {
    static bool is_follower() { return false; }
    std::uint64_t now() const { return lsn.get(); }
    static std::uint64_t lsn_at(std::uint64_t moment) { return moment; }
    std::uint64_t next_xid() const { return kNextXidFirst ? 1 : next.get() + 1; }
    std::uint64_t oldest_unfinished() const { return lsn.get(); }

    Word lsn;
    Word next;
  };

  void thread(unsigned index) override {
    // Xid 1 has a record before LSN 1.
    if (index != 0) return MODEL_CHECK(marks.advance_cut(table) == mvcckit::Lsn{0});
    table.next.announce(1);
    table.lsn.announce(1);
  }

  Table table;
  mvcckit::internal::LogMarks<Policy> marks;
};

// A serializable reader of a cached row, and its writer, of whom one must notice the other.
template <bool kAnnounces>
struct Catalog : Execution {
  static constexpr unsigned kThreads = 2;
  using Ring = mvcckit::MultiProducerRing<std::uint64_t, 1, Policy, Lock>;

  struct Reader {
    void lock_relation(mvcckit::RelationId /*relation*/) { lock.announce(1); }
    bool sees(std::uint64_t writer, mvcckit::RelationId /*relation*/) {
      return writer == 0 || !(has_missed = true);
    }
    static bool owns(std::uint64_t /*writer*/) { return false; }
    static bool is_aborted(std::uint64_t /*writer*/) { return false; }

    Word lock;
    bool has_missed = false;
  };

  Catalog() {
    read();
    reader.lock.publish(0);
  }

  void thread(unsigned index) override {
    if (index == 1) return read();
    newest.store(1, std::memory_order_relaxed);
    kAnnounces ? ring.announce(0) : void(ring.publish(0));
    has_met_lock = reader.lock.get() == 1;
  }

  void after() override { MODEL_CHECK(has_met_lock || reader.has_missed); }

  void read() {
    const auto load = [this](auto sees) {
      return std::optional(sees(newest.load(std::memory_order_relaxed)));
    };
    static_cast<void>(cache.find(reader, 0, load));
  }

  Ring ring;
  mvcckit::CatalogCache<int, bool, Ring> cache{ring};
  Reader reader;
  Cell newest{0};
  bool has_met_lock = false;
};

constexpr Expect kCaught = Expect::kCaught;

const bool added =
    add<Terminated<false>>("manager: a terminator beside two statements", {exhaustive()}) &&
    add<Watched<false>>("manager: a watch beside an abort", {exhaustive()}) &&
    add<Cycle<3>>("manager: three close a cycle at once", {bounded(2), random(20000)}) &&
    add<Cycle<2>>("manager: three wait in a line", {bounded(2)}) &&
    add<Cut<false>>("manager: two cut the log beside a commit", {bounded(2), random(20000)}) &&
    // Only a random search lets a load miss two stores, as one that misses `announce` would.
    add<Catalog<true>>("catalog: a serializable hit beside a change",
                       {exhaustive(), random(20000)}) &&
    add<Terminated<true>>("wrong manager: wake without a compare-exchange", {exhaustive()},
                          kCaught) &&
    add<Watched<true>>("wrong manager: tell the watchers before the undo", {exhaustive()},
                       kCaught) &&
    add<Cycle<3, true>>("wrong manager: look for a cycle before waiting", {bounded(2)}, kCaught) &&
    add<Cut<true>>("wrong manager: sample an xid from before the LSN", {bounded(2)}, kCaught) &&
    add<Catalog<false>>("wrong catalog: publish outside the seq_cst order", {exhaustive()},
                        kCaught);

}  // namespace

}  // namespace model::transaction_model
