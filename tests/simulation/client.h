// One connection's thread, which does whatever its habits suggest until the database closes.

#ifndef MVCCKIT_TESTS_SIMULATION_CLIENT_H_
#define MVCCKIT_TESTS_SIMULATION_CLIENT_H_

#include <cstddef>
#include <functional>
#include <new>
#include <optional>
#include <vector>

#include "tests/simulation/background.h"
#include "tests/simulation/cursors.h"
#include "tests/simulation/node.h"
#include "tests/simulation/transaction.h"

namespace simulation {

// A client that is not of the node's first process is a worker: it has a process of its own, which
// may be killed.
template <class Table>
class Client {
 public:
  Client(Node<Table>& node, Process& process, mvcckit::Owner owner)
      : node_(node), process_(process), owner_(owner) {
    spawn(process, is_worker() ? "worker" : "client", [this] { run(); });
  }

  bool is_worker() const { return &process_ != &node_.processes.front(); }
  Process& process() const { return process_; }
  mvcckit::Owner owner() const { return owner_; }
  std::optional<mvcckit::ReaderId> id() const { return id_; }
  Xid first_xid() const { return transaction_.first_xid(); }
  Story* story() const { return transaction_.story(); }

 private:
  using Action = std::function<void()>;

  void run() {
    while (!node_.database.is_closing) {
      try {
        reader_ = risking_memory([&] { return node_.table.open_reader(owner_); });
        connection_ = risking_memory([&] {
          return node_.manager.connect(
              is_worker() || node_.table.is_follower() ? owner_ : mvcckit::kNoOwner);
        });
      } catch (const std::bad_alloc&) {
        reader_.reset();
      }
      reader_&& connection_ ? serve() : sleep(100);
      reader_.reset();
      connection_.reset();
    }
  }

  // Returns when it is time to connect again.
  void serve() {
    Cursors<Table> cursors(node_, process_, owner_, *reader_);
    Cache cache(node_.ring, kRelation);
    cache_ = &cache;
    id_ = connection_->id();
    bool stays = true;
    const std::size_t transactions = one_of({0, 1, 4, 4, 16});
    std::vector<Action> habits;
    const auto add = [&](std::size_t times, const Action& action) {
      habits.insert(habits.end(), times, action);
    };
    add(one_of({1, 3, 6}) * transactions, [&] { in_transaction(&Transaction<Table>::read); });
    add(one_of({1, 3}) * transactions, [&] { in_transaction(&Transaction<Table>::write); });
    add(one_of({1, 2}) * transactions, [&] { end_transaction(); });
    add(weight(), [&] { in_transaction(&Transaction<Table>::read_elsewhere); });
    add(weight(), [&] { in_transaction(&Transaction<Table>::use_savepoint); });
    add(weight(), [&] { in_transaction(&Transaction<Table>::export_start); });
    add(is_worker() ? 0 : weight(), [&] { node_.move_key(); });
    const bool has_cursors = one_in(node_.mix.with_cursors);
    add(has_cursors ? 1 + weight() : 0, [&] { cursors.take(); });
    add(1 + weight(), [&] { cursors.read(); });
    add(weight(), [&] { cursors.release_one(); });
    add(weight(), [&] { cursors.export_one(); });
    add(has_cursors ? weight() : 0, [&] { cursors.import_one(); });
    add(weight(), [&] { cursors.store_one(); });
    add(has_cursors ? weight() : 0, [&] { cursors.restore_one(); });
    add(has_cursors && one_in(3) ? weight() : 0, [&] { cursors.pin(); });
    add(1, [&] { cursors.check_pin(); });
    add(has_cursors ? weight() : 0, [&] { cursors.read_expirable(); });
    add(weight() / 4, [&] { cursors.expire_one(); });
    add(weight(), [&] { in_transaction(&Transaction<Table>::read_from_cache); });
    add(weight(), [&] { transaction_.go_idle(); });
    add(weight() / 16, [&] { read_under_a_pin(node_, owner_); });
    add(1 + weight() / 4, [&] { sleep(below(one_of({100, node_.mix.pause}))); });
    add(1, [&] { stays = !one_in(node_.mix.reconnections); });

    while (stays && connection_->is_open() && !node_.database.is_closing &&
           node_.cancelled.erase(owner_) == 0) {
      survive(*any_of(habits));
      step();
    }
    while (transaction_.is_open()) survive([&] { end_transaction(); });
    transaction_.drop();
  }

  void survive(const Action& action) {
    try {
      action();
    } catch (const std::bad_alloc&) {
      count("failed allocation");
      transaction_.abort();
    }
  }

  void in_transaction(void (Transaction<Table>::*action)()) {
    if (!transaction_.is_open()) transaction_.begin(*connection_, *cache_);
    if (transaction_.is_open() && !transaction_.is_prepared() && transaction_.enter_statement())
      (transaction_.*action)();
  }

  void end_transaction() {
    if (!transaction_.is_open()) return;
    if (!transaction_.is_prepared() && one_in(node_.mix.prepares)) return transaction_.prepare();
    one_in(node_.mix.aborts) ? transaction_.abort() : transaction_.commit();
  }

  Node<Table>& node_;
  Process& process_;
  mvcckit::Owner owner_;
  std::optional<typename Table::Reader> reader_;
  std::optional<typename Node<Table>::Manager::Connection> connection_;
  std::optional<mvcckit::ReaderId> id_;  // Of its latest connection.
  Cache* cache_ = nullptr;
  Transaction<Table> transaction_{node_};
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_CLIENT_H_
