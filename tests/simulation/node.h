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

#include "mvcckit/commit_log.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/snapshot_text.h"
#include "tests/simulation/database.h"
#include "tests/simulation/events.h"

namespace simulation {

using Ssi = mvcckit::Ssi<Key, Policy>;

inline constexpr mvcckit::RelationId kRelation{1};
inline constexpr std::size_t kPages = 4;

// "This xid changes that row", for the connections' caches.
struct Change {
  Xid xid;
  Key key;
};
using Ring = mvcckit::MultiProducerRing<Change, 3, Policy, Lock>;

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
  using Transaction = mvcckit::ScopedTransaction<Table, Key, Policy>;

  Node(Database& its_database, const mvcckit::TableOptions& options, Rows its_rows)
      : database(its_database),
        max_running(options.max_running),
        table(options),
        marks({.capacity = 1, .max_running = max_running}),
        rows(std::move(its_rows)) {}

  mvcckit::PredicateLockOptions ssi_options() const {
    mvcckit::PredicateLockOptions options = mix.locks;
    if (!mix.has_own_clock) options.table = &table;
    return options;
  }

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
  View judged(const auto& take) {
    const Time asked_at = table.is_follower() ? 0 : now();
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

  // Removes or marks the versions of an xid that will finish as aborted.
  void undo(Xid xid) {
    const Mode mode(Mode::kShortOfMemory, false);
    trace("undoes xid %" PRIu64, xid);
    if (markable.contains(xid)) {
      marks.mark_aborted(xid);
      marked_at.try_emplace(xid, now());
    } else {
      for (auto& [key, chain] : rows) std::erase_if(chain, [=](auto& v) { return v.xid == xid; });
    }
  }

  // Makes the log's first `records` durable. False if the log has failed.
  [[nodiscard]] bool flush(std::size_t records) {
    wait_until([&] {
      if (database.has_failed) return true;
      if (!database.is_closing && one_in(mix.failed_flushes)) {
        trace("fails to flush");
        count("failed flush");
        database.has_failed = true;
        queue.fail();
        return true;
      }
      std::size_t& end = database.durable;
      while (end < database.log.size() && database.log[end].kind != Record::kReserved) ++end;
      const bool is_enough = end >= records;
      queue.flushed(table, database.lsn_after(end));
      return is_enough;
    });
    return !database.has_failed;
  }

  // Keeps the followers' horizons moving, and their tables from filling.
  void log_checkpoint_if_due() {
    if (table.next_xid() < next_checkpoint) return;
    next_checkpoint = table.next_xid() + mix.checkpoint_interval;
    mvcckit::LogCheckpoint checkpoint = take_checkpoint(table);
    step();  // Other commits may reach the log first.
    database.append({.kind = Record::kCheckpoint, .checkpoint = std::move(checkpoint)});
  }

  // Copies the rows while transactions go on. None if there is no reader, or the log has failed.
  std::optional<Image> take_image() {
    auto reader = table.open_reader();
    if (!reader) return std::nullopt;
    Image image{.records_before = database.log.size()};
    if (mix.carries_snapshots) pause_writes();
    const auto [snapshot, checkpoint] = take_checkpoint(table, *reader);
    image.checkpoint = checkpoint;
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
    if (const auto xid = table.begin()) table.finish(*xid);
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
  std::size_t max_running;
  Table table;
  Ssi ssi{ssi_options()};
  mvcckit::CommitQueue<Policy> queue{{.capacity = mix.queue_capacity}};
  mvcckit::CommitLog<Policy, Lock> marks;
  Ring ring;

  // The engine's own state.
  Rows rows;
  std::map<Key, std::size_t> pages;
  std::array<Lock, kPages> page_latches;
  Lock clean_up_latch;     // Keeps a sweep from a row that a cleaner is deciding.
  std::set<Xid> markable;  // The xids for which the commit log had room.
  Xid next_checkpoint = 0;
  int write_pauses = 0;
  std::set<mvcckit::Owner> cancelled;  // Connections that must let go of all that they hold.
  std::vector<Export> exports;
  std::vector<SnapshotText> restorable;
  std::vector<std::pair<typename Transaction::Export, View>> starts;

  // For the judges.
  bool may_be_harmed = replays_clean_up();  // For as long as such a snapshot lives.
  bool is_replaying = table.is_follower();  // Until a promotion begins.
  Views views;
  std::deque<Expirable> expirables;
  std::map<Xid, Time> marked_at;
  std::size_t xids_offered = 0;  // To the queue.
  std::size_t xids_served = 0;   // Of those, the ones that surely wait no more.
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_NODE_H_
