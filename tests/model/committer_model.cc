// The finish log, its tickets and its baselines, through both tables.
//
// With max_running 1, 2 and 4 the log has 2, 4 and 8 entries, and is folded after half of them. Two
// xids are a batch if max_running is 2, and a group if it is 4.

#include <string>

#include "tests/model/referee.h"

namespace model::committer_model {
namespace {

template <class Table>
class LogModel : public Referee<Table> {
 protected:
  // It starts anywhere in the log.
  LogModel(std::size_t max_running, bool is_crowded) : Referee<Table>({2, max_running, 58, 1}) {
    this->skip_to(58 + choose(static_cast<unsigned>(2 * max_running)));
    if (is_crowded) this->crowd();
  }

  void ask_anything(Thread& me, Xid xid) {
    const unsigned question = choose(3);
    if (question == 0) this->ask_if_running(me, xid);
    if (question == 1) this->clean_up(me);
    this->take(me, reader_);
  }

  typename Table::Reader reader_ = *this->table_.open_reader();
};

// The log, the baselines' buffers and the batches' buffers are all reused under a reader.
template <class Table, std::size_t kRunning, std::size_t kAtATime>
struct Lapping : LogModel<Table> {
  static constexpr unsigned kThreads = 2;
  Lapping() : LogModel<Table>(kRunning, false) {}

  void run(Thread& me, unsigned index) override {
    index == 0 ? this->commit(me, 6, kAtATime) : this->ask_anything(me, next);
  }

  Xid next = this->table_.next_xid();
};

// Two threads finish one or two xids at a time, beside a reader.
template <class Table, bool kIsCrowded>
struct Racing : LogModel<Table> {
  static constexpr unsigned kThreads = 3;
  Racing() : LogModel<Table>(4, kIsCrowded) {}

  void run(Thread& me, unsigned index) override {
    for (int round = 0; round < 3; ++round) {
      index == 2 ? this->ask_anything(me, next) : this->commit(me, 1, 1 + choose(2));
    }
  }

  Xid next = this->table_.next_xid();
};

// Tickets reach beyond the end of so small a log.
template <class Table>
struct ThreeWithTickets : LogModel<Table> {
  static constexpr unsigned kThreads = 3;
  ThreeWithTickets() : LogModel<Table>(3, true) {}

  void run(Thread& me, unsigned index) override {
    this->commit(me, 3);
    if (index == 0) this->take(me, this->reader_);
  }
};

// Four xids are a batch here, and three are a group.
template <class Table>
struct BatchAndGroup : LogModel<Table> {
  static constexpr unsigned kThreads = 2;
  BatchAndGroup() : LogModel<Table>(7, false) {}

  void run(Thread& me, unsigned index) override {
    this->finish(me, xids[index]);
    if (index == 0) this->take(me, this->reader_);
  }

  Xids xids[2] = {{this->begin(), this->begin(), this->begin(), this->begin()},
                  {this->begin(), this->begin(), this->begin()}};
};

// One thread stops anywhere in `finish`, and the others go on for more than a lap of the log. With
// three threads, it may have filled an entry behind a gap.
template <class Table, unsigned kCount>
struct StoppedFinisher : LogModel<Table> {
  static constexpr unsigned kThreads = kCount;
  StoppedFinisher() : LogModel<Table>(4, kCount == 3 || choose(2) == 1) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return may_stall_during([&] { this->finish(me, xids); });
    if (index == 2) return this->commit(me, 1);
    this->commit(me, 14);
    this->ask_anything(me, xids[0]);
    resume();
  }

  Xids xids = [this] {
    Xids some(1 + choose(5 - kThreads));
    for (Xid& xid : some) xid = this->begin();
    return some;
  }();
};

template <class Table>
bool add_all(const std::string& name) {
  return add<Lapping<Table, 1, 1>>(name + "the log is reused", {random(20000)}) &&
         add<Lapping<Table, 4, 2>>(name + "a group's entries are reused", {random(5000)}) &&
         add<Lapping<Table, 2, 2>>(name + "a batch's buffer is reused", {random(5000)}) &&
         add<Racing<Table, false>>(name + "racing for the frontier", {random(10000)}) &&
         add<Racing<Table, true>>(name + "racing with tickets", {random(10000)}) &&
         add<ThreeWithTickets<Table>>(name + "three threads with tickets", {random(10000)}) &&
         add<BatchAndGroup<Table>>(name + "a batch and a group", {random(5000)}) &&
         add<StoppedFinisher<Table, 2>>(name + "a finisher stops for a lap", {random(5000)}) &&
         add<StoppedFinisher<Table, 3>>(name + "a finisher stops behind a gap", {random(10000)});
}

const bool added = add_all<TransactionTable>("bitmap: ") && add_all<CsnTable>("csn: ");

}  // namespace
}  // namespace model::committer_model
