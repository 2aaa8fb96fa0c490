// One server of the simulated engine, a primary or a follower: every part of the library, and rows.
//
// A reader copies a row's chain in one instant, and then asks about its versions at leisure. So it
// may ask about a version that has been removed, as in an engine without latches.

#ifndef MVCCKIT_TESTS_SIMULATION_NODE_H_
#define MVCCKIT_TESTS_SIMULATION_NODE_H_

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "mvcckit/catalog_cache.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/snapshot_text.h"
#include "mvcckit/ssi.h"
#include "tests/simulation/database.h"
#include "tests/simulation/events.h"

namespace simulation {

using Ssi = mvcckit::Ssi<Key, Policy>;

inline constexpr mvcckit::RelationId kRelation{1};
inline constexpr std::size_t kPages = 4;

// Every row is also a catalog row, for the connections' caches.
using Ring = mvcckit::MultiProducerRing<std::uint64_t, 3, Policy, Lock>;
using Cache = mvcckit::CatalogCache<Key, Answer, Ring>;

// Says that an import must succeed, for as long as the process lives and has not taken it back.
using Promise = std::shared_ptr<const Process*>;

struct Export : SnapshotText {
  Promise promise;
};

// What the model knows of an expirable reader.
struct Expirable {
  mvcckit::ReaderId id;
  mvcckit::Owner owner;
  Time closing_from = kNever;
  Time closed_at = kNever;
  bool may_have_expired = false;
};

template <class Table>
struct Node {
  using Manager = mvcckit::TransactionManager<Table, Ssi, mvcckit::CommitQueue<Policy>,
                                              mvcckit::CommitLog<Policy, Lock>>;
  using Transaction = typename Manager::Transaction;

  Node(Database& its_database, const mvcckit::TableOptions& options, Rows its_rows)
      : database(its_database),

        manager({options,
                 mix.locks,
                 {mix.queue_capacity},
                 {options.is_follower ? 1U << 16 : mix.commit_log_capacity}}),
        rows(std::move(its_rows)) {}

  void crash() {
    for (Process& process : processes) process.is_dead = true;
  }

  Key any_key() const { return static_cast<Key>(below(static_cast<std::size_t>(mix.keys))); }

  // Returns use(page) under that page's latch, or now and then use(kNoPage). It may run out of
  // memory.
  auto with_page_of(Key key, const auto& use) {
    while (!one_in(mix.without_page)) {
      const std::size_t page = pages[key];
      const std::lock_guard guard(page_latches.at(page));
      if (page == pages[key]) return risking_memory([&] { return use(mvcckit::PageId(page)); });
    }
    return risking_memory([&] { return use(mvcckit::kNoPage); });
  }

  // Moves a key to another page, unless memory runs out.
  void move_key() {
    const Key key = any_key();
    const std::size_t from = pages[key];
    const std::size_t to = below(kPages);
    if (from == to) return;
    const std::lock_guard first(page_latches.at(std::min(from, to)));
    const std::lock_guard second(page_latches.at(std::max(from, to)));
    if (from != pages[key]) return;
    risking_memory([&] { ssi.split_page(kRelation, mvcckit::PageId(from), mvcckit::PageId(to)); });
    pages[key] = to;
    count("page split");
  }

  // Whether the primary's clean-up may take what this node's readers need.
  bool replays_clean_up() const { return mix.replays_clean_up && table.is_follower(); }

  // Returns a new snapshot's view, once the model has checked it. `take()` returns that view.
  View judged(const auto& take) { return judged(take, table.is_follower() ? 0 : now()); }
  View judged(const auto& take, Time asked_at) {
    View view = take();
    model.check_snapshot(view, asked_at, std::uint64_t(database.lsn_after(database.durable)));
    views.add(view);
    return view;
  }

  // The newest version of `key` that `sees(xid)` accepts, and that has not aborted.
  std::optional<Version> find(Key key, const auto& sees) {
    const Chain chain = rows[key];
    for (const Version& version : std::views::reverse(chain)) {
      if (sees(version.xid) && !marks.aborted(version.xid)) return version;
    }
    return std::nullopt;
  }

  Answer read(Key key, const auto& sees) {
    const std::optional<Version> version = find(key, sees);
    return version ? answer_of(*version) : 0;
  }

  void remove(Xid xid, std::uint32_t step = 0) {
    trace("undoes xid %" PRIu64 " from step %u", xid, step);
    for (auto& [key, chain] : rows) {
      std::erase_if(chain, [=](const Version& one) { return one.xid == xid && one.step >= step; });
    }
  }

  // The manager goes on to mark a whole xid, whose versions may then stay.
  mvcckit::Undo undoer(bool takes_steps = false) {
    const auto undo = [this](Xid xid, std::uint32_t step) {
      const Mode mode(Mode::kShortOfMemory, false);
      const Story* const story = model.story_of(xid);
      const std::size_t writes = story != nullptr ? story->writes.size() : 0;
      model.undo(xid, step);
      if (step == 0 && story != nullptr) marked_at.try_emplace(xid, now());
      if (step != 0 && story != nullptr && story->writes.size() < writes)
        count("rollback within an xid");
      if (step != 0) partly_undone.insert(xid);
      if (step != 0 || !mix.leaves_aborts) remove(xid, step);
    };
    if (takes_steps) return undo;
    return [undo](Xid xid) { undo(xid, 0); };
  }

  typename Manager::Connection connect_in_the_end() {
    std::optional<typename Manager::Connection> connection;
    ++awaiting_room;
    wait_until([&] { return (connection = manager.connect()).has_value(); });
    --awaiting_room;
    return *std::move(connection);
  }

  // Makes the log's first `records` durable. False if the log has failed.
  [[nodiscard]] bool flush(std::size_t records) {
    wait_until([&] {
      if (database.has_failed) return true;
      if (!database.is_closing && one_in(mix.failed_flushes)) {
        trace("fails to flush");
        count("failed flush");
        database.has_failed = true;
        manager.fail();
        return true;
      }
      std::size_t& end = database.durable;
      while (end < database.log.size() && database.log[end].kind != Record::kReserved) ++end;
      const bool is_enough = end >= records;
      manager.flushed(database.lsn_after(end));
      return is_enough;
    });
    return !database.has_failed;
  }

  // Keeps the followers' horizons moving, and their tables from filling.
  void log_checkpoint_if_due() {
    manager.log_checkpoint_if_due([this](const mvcckit::LogCheckpoint& checkpoint) {
      step();  // Other commits may reach the log first.
      database.append({.kind = Record::kCheckpoint, .checkpoint = checkpoint});
      return true;
    });
  }

  // Copies the rows while transactions go on. None if there is no reader, or the log has failed.
  std::optional<Image> take_image() {
    const mvcckit::Lsn last = database.image.replay_from;
    auto reader = table.open_reader();
    auto connection = manager.connect();
    if (!reader || !connection) return std::nullopt;
    Image image{.records_before = database.log.size()};
    if (mix.carries_snapshots) pause_writes();
    const auto [copier, checkpoint, replay_from] =
        Transaction::begin_checkpoint(*connection, last).value();
    const auto* const snapshot = &copier.snapshot();
    image.checkpoint = checkpoint;
    image.replay_from = replay_from;
    if (mix.carries_snapshots) image.sequels = resume_writes(*reader, view_of(*snapshot));
    if (!flush(database.append({.kind = Record::kCheckpoint, .checkpoint = checkpoint}))) {
      return std::nullopt;
    }
    for (Key key = 0; key < mix.keys; ++key) {
      const auto version = find(key, [&seen = *snapshot](Xid x) { return seen.had_finished(x); });
      if (version) image.rows[key] = {*version};
    }
    trace("has an image at LSN %" PRIu64, std::uint64_t(checkpoint.last_lsn));
    return image;
  }

  // Only a snapshot with a checkpoint's xmax can be restored after that checkpoint. So this stops
  // the writes, and raises xmax above the xids that run.
  void pause_writes() {
    for (int tries = 0; tries < 50 && running_count(table) < 2; ++tries) sleep(100);
    ++write_pauses;
    if (const auto xid = table.begin()) table.finish_aborted(*xid);
  }

  // First lets those xids end, and returns the snapshots on the way from `last`.
  std::vector<SnapshotText> resume_writes(typename Table::Reader& reader, View last) {
    std::vector<SnapshotText> sequels;
    for (int tries = 0; tries < 100 && !last.running.empty(); ++tries, sleep(30)) {
      const auto snapshot = reader.snapshot();
      if (snapshot->xmax() != last.xmax) break;
      const View view = view_of(*snapshot);
      if (view != last && !view.running.empty()) sequels.push_back({to_string(*snapshot), view});
      last = view;
    }
    --write_pauses;
    return sequels;
  }

  Database& database;
  const Mix& mix = database.mix;
  Model& model = database.model;
  std::deque<Process> processes{1};  // The first dies only in a crash.

  // The library's parts.

  Manager manager;
  Table& table = manager.table();
  Ssi& ssi = manager.ssi();
  mvcckit::CommitLog<Policy, Lock>& marks = manager.commit_log();
  Ring ring;

  // The engine's own state.
  Rows rows;
  std::map<Key, std::size_t> pages;
  std::array<Lock, kPages> page_latches;
  Lock clean_up_latch;  // Keeps a sweep from a row that a cleaner is deciding.

  int write_pauses = 0;
  int awaiting_room = 0;               // Threads that need a connection to decide a transaction.
  std::set<mvcckit::Owner> cancelled;  // Connections that must let go of all that they hold.
  std::vector<Export> exports;
  std::vector<SnapshotText> restorable;
  std::vector<std::pair<typename Transaction::Export, View>> starts;

  // For the judges.
  bool may_be_harmed = replays_clean_up();  // For as long as such a snapshot lives.
  bool is_replaying = table.is_follower();  // Until a promotion begins.
  Views views;
  mvcckit::Horizons horizons;  // The latest that a cleaner has had.
  std::deque<Expirable> expirables;
  std::map<Xid, Time> marked_at;
  std::set<Xid> partly_undone;
  std::size_t xids_offered = 0;  // To the queue.
  std::size_t xids_served = 0;   // Of those, the ones that surely wait no more.
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_NODE_H_
