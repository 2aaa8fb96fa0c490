#include "mvcckit/snapshot_import.h"

#include <array>
#include <atomic>
#include <map>
#include <random>

#include "mvcckit/horizon.h"
#include "mvcckit/snapshot_cache.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::snapshot_import_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

MVCCKIT_TYPED_SUITE(Import, DefaultTables);

TYPED_TEST(Import, HoldsTheHorizonAfterTheExporterHasGone) {
  TypeParam table;
  auto worker = table.open_reader().value();
  const Xid xid = table.begin().value();
  commit_many(table, 1);
  auto leader = table.open_reader();
  auto exported = leader->snapshot();
  const std::string text = export_snapshot(table, exported);
  table.finish(xid);
  EXPECT_EQ(table.advance_horizon(), xid);

  typename TypeParam::PinnedSnapshot adopted = import_snapshot(table, worker, text).value();
  exported.reset();
  leader.reset();
  EXPECT_TRUE(worker.snapshot()->had_finished(xid));
  EXPECT_FALSE(adopted->had_finished(xid));
  EXPECT_EQ(table.advance_horizon(), xid);
  adopted.reset();
  EXPECT_EQ(table.advance_horizon(), 3U);
  EXPECT_EQ(error_of(import_snapshot(table, worker, text)),
            Failure(Error::kHorizonPassed, "the horizon is at 3, past 1"));
}

// Snapshots of all ages go to and fro, and their memory is reused for fresh ones.
TYPED_TEST(Import, AnswersAsTheOriginalAndPinsInAnyOrder) {
  TypeParam table({.max_readers = 2, .max_running = 40});
  std::array readers = {table.open_reader().value(), table.open_reader().value()};
  std::vector<typename TypeParam::PinnedSnapshot> handles;
  Xids running;
  std::mt19937 random(1);
  for (int step = 0; step < 3000; ++step) {
    if (running.size() < 39) running.push_back(table.begin().value());
    const auto take_one = [&](auto& from) {
      std::swap(from[random() % from.size()], from.back());
      auto one = std::move(from.back());
      from.pop_back();
      return one;
    };
    if (random() % 3 != 0) table.finish(take_one(running));
    commit_many(table, random() % 200 == 0 ? 6000 : random() % 8);

    auto& reader = readers[random() % 2];
    if (handles.empty() || random() % 3 == 0) {
      handles.push_back(reader.snapshot());
    } else {
      const auto& original = handles[random() % handles.size()];
      auto copy = import_snapshot(table, reader, export_snapshot(table, original)).value();
      ASSERT_EQ(to_string(*copy), to_string(*original));
      Xids near = original->running();
      near.push_back(original->xmax());
      for (const Xid centre : near) {
        for (const Xid xid : {centre - 1, centre, centre + 1, centre + 64}) {
          ASSERT_EQ(copy->had_finished(xid), original->had_finished(xid));
        }
      }
      if constexpr (requires { copy->csn(); }) {
        ASSERT_EQ(copy->csn(), original->csn());
      }
      handles.push_back(std::move(copy));
    }
    while (handles.size() > 3 + random() % 8) static_cast<void>(take_one(handles));

    Xid oldest = reader.snapshot()->xmin();
    for (const auto& handle : handles) oldest = std::min(oldest, handle->xmin());
    ASSERT_EQ(table.advance_horizon(), oldest);
  }
}

TYPED_TEST(Import, NeverLeavesASnapshotUnpinnedAsItGoesFromHandToHand) {
  TypeParam table({.max_readers = 64});
  std::atomic<bool> done = false;
  std::array readers = {table.open_reader().value(), table.open_reader().value()};
  auto snapshot = readers[1].snapshot();
  commit_many(table, 5);
  run_threads(2, [&](std::size_t thread) {
    while (thread == 0 && !done) ASSERT_EQ(table.advance_horizon(), 1U);
    if (thread == 0) return;
    for (std::size_t i = 0; i < 20000; ++i) {
      auto next = import_snapshot(table, readers[i % 2], export_snapshot(table, snapshot));
      if (!next) break;
      snapshot = *std::move(next);
    }
    done = true;
  });
}

TYPED_TEST(Import, RefusesEveryCutAndEveryChangedByte) {
  TypeParam table({.first_xid = 10});
  auto reader = table.open_reader().value();
  for (int i = 0; i < 6; ++i) static_cast<void>(table.begin());
  table.finish({11, 13, 15});
  const auto snapshot = reader.snapshot();
  table.finish({10, 12, 14});
  const std::string text = export_snapshot(table, snapshot);
  const auto code_for = [&](const std::string& damaged) {
    return error_of(import_snapshot(table, reader, damaged)).first;
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    EXPECT_EQ(code_for(text.substr(0, at)), Error::kBadSnapshot);
    EXPECT_EQ(code_for(std::string(text).erase(at, 1)), Error::kBadSnapshot);
    for (const char byte : std::string_view("0123456789:,@ ")) {
      if (byte == text[at]) continue;
      EXPECT_EQ(code_for(std::string(text).replace(at, 1, 1, byte)), Error::kBadSnapshot);
    }
  }
  EXPECT_EQ(import_snapshot(table, reader, to_string(*snapshot)).error().message,
            "the text has no seal: it is cut short, or is not from export_snapshot");
  const auto saved = import_snapshot(table, reader, "\xef\xbb\xbf " + text + " \r\n\r\n");
  EXPECT_EQ(to_string(*saved.value()), "10:16:10,12,14");
}

TYPED_TEST(Import, RefusesAnEqualSnapshotOfAnotherTableOrAnEarlierLife) {
  std::string text;
  for (int life = 0; life < 2; ++life) {
    TypeParam table;
    auto reader = table.open_reader().value();
    if (life == 0) text = export_snapshot(table, reader.snapshot());
    const Failure wrong(Error::kBadSnapshot,
                        "the text's seal is wrong: it is damaged, or is from another table");
    EXPECT_EQ(error_of(import_snapshot(table, reader, text)) == wrong, life == 1);

    TypeParam other;
    auto others = other.open_reader().value();
    EXPECT_EQ(error_of(import_snapshot(other, others, text)), wrong);
    EXPECT_EQ(misuse_of([&] { return export_snapshot(other, reader.snapshot()); }),
              "export_snapshot: the snapshot belongs to another table");
  }
}

TYPED_TEST(Import, RefusesToRestoreWhatTheTableCannotHaveGiven) {
  TypeParam table({.first_xid = 10, .in_doubt = {4}});
  auto reader = table.open_reader().value();
  const std::string foreign = "the snapshot is not from this table: ";
  for (const auto& [text, why] : std::map<std::string, std::string>{
           {"4:11:4", foreign + "its xmax is past first_xid 10"},
           {"5:10:5", foreign + "xid 4 has not finished here"},
           {"3:10:4", foreign + "its xmin is neither a running xid nor xmax"}}) {
    EXPECT_EQ(error_of(restore_snapshot(table, reader, *parse_snapshot(text))),
              Failure(Error::kBadSnapshot, why));
  }
  TypeParam other;
  EXPECT_EQ(misuse_of([&] { return restore_snapshot(other, reader, *parse_snapshot("1:1:")); }),
            "an import: the reader belongs to another table or horizon");
  table.finish(4);
  EXPECT_EQ(table.advance_horizon(), 10U);
}

TYPED_TEST(Import, AFreeStandingPinKeepsASnapshotImportable) {
  TypeParam table({.max_readers = 2});
  auto reader = table.open_reader().value();
  const std::string text = export_snapshot(table, reader.snapshot());
  auto backup = table.pin_at(1).value();
  EXPECT_FALSE(table.open_reader());
  commit_many(table, 10);
  EXPECT_EQ(table.advance_horizon(), 1U);
  EXPECT_TRUE(import_snapshot(table, reader, text));
  EXPECT_TRUE(backup.move_to(6));
  EXPECT_EQ(table.advance_horizon(), 6U);
}

struct OwnTable {
  using Snapshot = std::uint64_t;
  const AtomicU64<>& completions() const { return finished; }
  std::uint64_t fill(Snapshot& snapshot) const { return snapshot = finished.load(); }

  AtomicU64<> finished{10};
};

TEST(ImportOverAnEnginesTable, PinsItsOwnKindOfSnapshot) {
  OwnTable table;
  Horizon<> horizon(1);
  SnapshotCache<OwnTable> cache(table, horizon.open_pin().value());
  horizon.advance(5);
  EXPECT_EQ(error_of(import_snapshot(horizon, cache, 4, 4)).first, Error::kHorizonPassed);
  EXPECT_EQ(error_of(import_snapshot(horizon, cache, 11, 11)).first, Error::kBadSnapshot);
  auto adopted = import_snapshot(horizon, cache, 7, 7).value();
  EXPECT_EQ(*adopted, 7U);
  EXPECT_EQ(*cache.snapshot(), 10U);
  EXPECT_EQ(horizon.advance(10), 7U);
  adopted.reset();
  EXPECT_EQ(horizon.advance(10), 10U);
}

}  // namespace
}  // namespace mvcckit::snapshot_import_test
