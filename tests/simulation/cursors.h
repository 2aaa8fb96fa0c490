// What a connection holds outside its transaction: plain, imported, restored and expirable
// snapshots, and a standing pin.

#ifndef MVCCKIT_TESTS_SIMULATION_CURSORS_H_
#define MVCCKIT_TESTS_SIMULATION_CURSORS_H_

#include <algorithm>
#include <cinttypes>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/snapshot_import.h"
#include "mvcckit/snapshot_text.h"
#include "tests/simulation/node.h"

namespace simulation {

template <class Table>
class Cursors {
  using Reader = typename Table::Reader;
  using Handle = typename Table::PinnedSnapshot;

 public:
  Cursors(Node<Table>& node, const Process& process, mvcckit::Owner owner, Reader& reader)
      : node_(node), process_(process), owner_(owner), reader_(reader) {}
  Cursors(const Cursors&) = delete;

  ~Cursors() {
    while (!held_.empty()) release(held_.begin());
    unpin();
    if (expirable_ == nullptr) return;
    expirable_->closing_from = now();
    expirable_snapshot_.reset();
    expirable_reader_.reset();
    expirable_->closed_at = now();
  }

  void take() {
    Handle handle;
    View view = node_.judged([&] {
      handle = risking_memory([&] { return reader_.snapshot(); });
      return view_of(*handle);
    });
    const Promise promise = std::make_shared<const Process*>(&process_);
    hold({std::move(handle), std::move(view), promise, pin_promise_ ? pin_promise_ : promise});
  }

  void release_one() {
    if (!held_.empty()) release(node_.mix.holds_a_window ? held_.begin() : any_of(held_));
  }

  void read() {
    if (held_.empty()) return;
    const Held& held = *any_of(held_);
    require(view_of(*held.handle) == held.view, "a snapshot has changed");
    const auto sees = [&](Xid xid) {
      const bool has = held.handle->had_finished(xid);
      if (held.knows_stamps) check_stamp(*held.handle, xid, has);
      return has;
    };
    for (Key key = 0; key < node_.mix.keys; ++key) {
      node_.model.check_read(nullptr, held.view, key, node_.read(key, sees));
    }
  }

  void export_one() {
    if (held_.empty()) return;
    const Held& held = *any_of(held_);
    node_.exports.push_back({{export_snapshot(node_.table, held.handle), held.view}, held.kept_by});
  }

  void import_one() {
    if (node_.exports.empty()) return;
    const Export from = one_in(2) ? node_.exports.back() : *any_of(node_.exports);
    auto handle = risking_memory([&] { return import_snapshot(node_.table, reader_, from.text); });
    trace("imports %s: %d", from.text.c_str(), handle.has_value());
    if (handle) {
      count("import");
      return hold({*std::move(handle), from.view, nullptr, nullptr, from.promise != nullptr});
    }
    count("refused import");
    require(handle.error().code == mvcckit::Error::kHorizonPassed, "a good export is called bad");
    const bool is_kept = from.promise && *from.promise != nullptr && !(*from.promise)->is_dead;
    require(!is_kept || node_.may_be_harmed, "a snapshot that is kept cannot be imported");
  }

  void store_one() {
    if (held_.empty()) return;
    node_.database.stored.push_back({to_string(*held_.back().handle), held_.back().view});
  }

  void restore_one() {
    if (!node_.restorable.empty()) restore(*any_of(node_.restorable));
  }

  // As in docs/guide/restart.md, a pin from the node's start holds the past until a snapshot has
  // been restored.
  void carry_one_of(const std::vector<SnapshotText>& stored) {
    pin_now();
    for (; !node_.database.is_closing && node_.cancelled.erase(owner_) == 0; sleep(below(200))) {
      if (held_.empty()) {
        restore(*any_of(stored));
        if (!held_.empty()) unpin();
      }
      read();
      if (one_in(100)) return;
    }
  }

  void pin() {
    if (pin_ && one_in(4)) return unpin();
    if (!pin_ && one_in(2)) return pin_now();
    const Xid next = node_.table.next_xid();
    const Xid xid = next - std::min<Xid>(next, below(12));
    if (pin_) {
      take_back(pin_promise_);
      pinned_ = std::max(pinned_, xid);
      if (!pin_->move_to(xid)) return judge_refusal(xid);
    } else if (auto opened = node_.table.pin_at(xid, owner_)) {
      pin_ = *std::move(opened);
      intact_from_ = 0;
    } else {
      return opened.error().code == mvcckit::Error::kFull ? void() : judge_refusal(xid);
    }
    note_pin(std::max(xid, intact_from_));
  }

  // The pin keeps each version that only later xids have followed, and the later xids' marks.
  void check_pin() {
    if (!pin_) return;
    const Mode mode(Mode::kUndisturbed, true);
    for (const auto& [xid, time] : node_.marked_at) {
      require(xid < pinned_ || time <= pinned_at_ || node_.table.is_running(xid) ||
                  node_.marks.aborted(xid),
              "a sweep has forgotten a mark above a standing pin");
    }
    const View finished = view_of(*reader_.snapshot());
    for (Key key = 0; key < node_.mix.keys; ++key) {
      for (const Version& version : std::views::reverse(node_.model.history(key))) {
        if (!finished.has(version.xid)) continue;
        require(version.is_delete || std::ranges::count(node_.rows[key], version) != 0,
                "a version is gone that a standing pin keeps");
        if (version.xid < pinned_) break;
      }
    }
  }

  void read_expirable() {
    if (!expirable_reader_ && !open_expirable()) return;
    if (!expirable_snapshot_ || one_in(8)) return take_expirable();
    const Key key = node_.any_key();
    const auto answer = expirable_snapshot_->read([&](const auto& snapshot) {
      return node_.read(key, [&](Xid xid) { return snapshot.had_finished(xid); });
    });
    if (answer) return node_.model.check_read(nullptr, expirable_view_, key, *answer);
    count("expired read");
    require(expirable_->may_have_expired, "a reader has expired by itself");
  }

  void expire_one() {
    if (node_.expirables.empty()) return;
    Expirable& reader = *any_of(node_.expirables);
    reader.may_have_expired = true;
    const Time called_at = now();
    const bool is_expired = node_.table.expire(reader.id);
    require(is_expired ? reader.closed_at > called_at : reader.closing_from != kNever,
            "expire is wrong about whether a reader is open");
  }

 private:
  struct Held {
    Handle handle;
    View view;
    Promise promise;  // That of this handle.
    Promise kept_by;  // That, or the promise of a pin from before the snapshot.
    bool knows_stamps = true;
  };

  static void take_back(Promise& promise) {
    if (promise) *std::exchange(promise, nullptr) = nullptr;
  }

  void restore(const SnapshotText& stored) {
    const mvcckit::Snapshot<> parsed = mvcckit::parse_snapshot(stored.text).value();
    auto handle = risking_memory([&] { return restore_snapshot(node_.table, reader_, parsed); });
    trace("restores %s: %d", stored.text.c_str(), handle.has_value());
    count(handle ? Event("restore") : Event("refused restore"));
    if (handle) hold({*std::move(handle), stored.view, nullptr, nullptr, /*knows_stamps=*/false});
  }

  void hold(Held held) {
    require(view_of(*held.handle) == held.view, "an adopted snapshot is not the original");
    held_.push_back(std::move(held));
    if (held_.size() > node_.mix.most_handles) release_one();
  }

  void release(typename std::list<Held>::iterator held) {
    take_back(held->promise);
    held_.erase(held);
  }

  void check_stamp(const auto& snapshot, Xid xid, bool has_finished) const {
    if constexpr (requires { snapshot.csn(); }) {
      const Story* const story = node_.model.story_of(xid);
      const mvcckit::Csn stamp = story != nullptr && story->lsn != 0 && one_in(2)
                                     ? csn_at(mvcckit::Lsn{story->lsn})
                                     : node_.table.csn_of(xid);
      if (stamp == mvcckit::kNoCsn) return;
      count("stamp");
      require(snapshot.includes(stamp) == has_finished, "a stamp disagrees with its xid");
    }
  }

  void pin_now() {
    auto opened = node_.table.pin_now(owner_);
    if (!opened) return;
    pin_ = *std::move(opened);
    pin_promise_ = std::make_shared<const Process*>(&process_);
    note_pin(intact_from_ = node_.table.next_xid());
  }

  void judge_refusal(Xid xid) const {
    count("refused pin");
    require(xid < node_.table.next_xid(), "a pin is refused that reaches into no past");
  }

  void note_pin(Xid xid) {
    trace("has a pin at or below %" PRIu64, xid);
    count("pin");
    pinned_ = xid;
    pinned_at_ = now();
  }

  void unpin() {
    take_back(pin_promise_);
    pin_.reset();
  }

  bool open_expirable() {
    expirable_reader_ = risking_memory([&] { return node_.table.open_expirable_reader(owner_); });
    if (!expirable_reader_) return false;
    expirable_ = &node_.expirables.emplace_back(Expirable{expirable_reader_->id(), owner_});
    return true;
  }

  void take_expirable() {
    auto snapshot = risking_memory([&] { return expirable_reader_->snapshot(); });
    const auto view = snapshot.read([](const auto& inside) { return view_of(inside); });
    if (!view) return;
    node_.views.add(expirable_view_ = *view);
    expirable_snapshot_ = std::move(snapshot);
  }

  Node<Table>& node_;
  const Process& process_;
  mvcckit::Owner owner_;
  Reader& reader_;
  std::list<Held> held_;

  std::optional<typename Table::StandingPin> pin_;
  Promise pin_promise_;
  Xid intact_from_ = 0;  // A pin from `pin_now` never reaches back, wherever it is moved.
  Xid pinned_ = 0;
  Time pinned_at_ = 0;

  Expirable* expirable_ = nullptr;
  std::optional<typename Table::ExpirableReader> expirable_reader_;
  std::optional<typename Table::ExpirableSnapshot> expirable_snapshot_;
  View expirable_view_;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_CURSORS_H_
