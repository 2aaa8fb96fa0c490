#include "examples/isolation/steps.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "examples/isolation/step.h"
#include "examples/store/store.h"

namespace isolation {
namespace {

using store::Key;
using store::Status;
using Scoped = store::Transaction<>::Scoped;
using Writes = std::vector<std::pair<Key, std::optional<store::Value>>>;  // No value is a delete.

// Everything that a `reset` forgets.
class Scene {
 public:
  Scene(std::size_t max_open, const mvcckit::PredicateLockOptions& locks)
      : max_open_(max_open), locks_(locks) {
    start({});
  }

  std::string run(const Step& step) {
    if (step.verb == "begin") return begin(step);
    if (failed_.contains(step.name)) return "skipped";
    const bool ends = step.verb == "commit" || step.verb == "abort";
    Open& open = find(step.name, /*may_be_prepared=*/ends);
    const std::vector<Key>& numbers = step.numbers;
    if (step.verb == "get") {
      const std::optional<store::Value> value = open.transaction.get(table_, numbers[0]);
      return value ? absl::StrCat(*value) : "none";
    }
    if (step.verb == "scan") {
      const auto rows = open.transaction.scan(table_, numbers[0], numbers[1]);
      return rows.empty() ? "none" : absl::StrJoin(rows, " ", absl::PairFormatter("="));
    }
    const Status status = change(open, step);
    if (status == Status::kReadOnly) throw WrongLine(quote(step.name), " began as read-only");
    if (status == Status::kBusy) throw WrongLine("too many savepoints have writes");
    if (status == Status::kConflict) failed_.insert(step.name);
    if (status == Status::kConflict || ends) open_.erase(step.name);
    return status == Status::kConflict ? "conflict" : "ok";
  }

  // Keeps what a log would: the committed rows, and each prepared transaction's record and writes.
  void restart() {
    std::map<std::string, std::pair<std::string, Writes>> log;
    mvcckit::TableOptions options;
    for (auto& [name, open] : open_) {
      if (!open.record) {
        failed_.insert(name);
        continue;
      }
      log[name] = {*open.record, open.writes};
      for (const store::Xid xid : open.transaction.xids()) {
        options.in_doubt.push_back(xid);
        options.first_xid = std::max(options.first_xid, xid + 1);
      }
    }
    open_.clear();
    start(options);
    for (const auto& [name, logged] : log) {
      store::Connection connection = store_->connect().value();
      auto found = Scoped::recover(connection, logged.first, connection.new_undo()).value();
      Open& open = open_.try_emplace(name, std::move(connection), std::move(found)).first->second;
      std::tie(open.record, open.writes) = logged;
      for (const auto& [key, value] : open.writes) {
        const store::Xid xid = open.transaction.xids().front();
        table_.rows->write(xid, key, value, [](store::Xid) { return true; });
        open.connection.written().push_back({xid, table_.rows, key, value});
      }
    }
  }

 private:
  struct Savepoint {
    std::string name;
    mvcckit::Savepoint moment;
    std::size_t writes;
  };

  struct Open {
    template <class... How>
    explicit Open(store::Connection<> its_connection, How&&... how)
        : connection(std::move(its_connection)),
          transaction(connection, std::forward<How>(how)...) {}

    store::Connection<> connection;
    store::Transaction<> transaction;
    Writes writes;
    std::vector<Savepoint> savepoints;
    std::optional<std::string> record;  // Once it has prepared.
  };

  void start(mvcckit::TableOptions options) {
    options.max_readers = max_open_;
    options.max_running = options.max_prepared = kXidsForEach * max_open_;
    store_.emplace(options, locks_);
    store::Connection connection = store_->connect().value();
    connection.define_table("kv", std::numeric_limits<store::Value>::min());
    table_ = connection.table("kv").value();
    store::Transaction load(connection, Level::kRepeatableRead);
    for (const auto& [key, value] : committed_) load.put(table_, key, value);
    load.commit();
  }

  Open& find(const std::string& name, bool may_be_prepared) {
    const auto found = open_.find(name);
    if (found == open_.end()) throw WrongLine(quote(name), " has no open transaction");
    if (found->second.record && !may_be_prepared) {
      throw WrongLine(quote(name), " has prepared, and can only commit or abort");
    }
    return found->second;
  }

  std::string begin(const Step& step) {
    if (open_.contains(step.name)) {
      throw WrongLine(quote(step.name), " already has an open transaction");
    }
    if (open_.size() == max_open_) {
      throw WrongLine("at most ", max_open_, " transactions can be open at once");
    }
    const mvcckit::TransactionOptions options{.read_only = step.read_only};
    store::Connection connection = store_->connect().value();
    bool has_begun = false;
    if (step.other.empty()) {
      const Level level = step.deferrable ? Level::kDeferrable : step.level;
      Open& open =
          open_.try_emplace(step.name, std::move(connection), level, options).first->second;
      has_begun = !step.deferrable || open.transaction.await_safe(std::chrono::seconds(0));
    } else if (!failed_.contains(step.other)) {
      const auto from = find(step.other, false).transaction.export_start();
      auto begun = Scoped::begin_at(connection, step.level, from, connection.new_undo(), options);
      has_begun = begun.has_value();
      if (begun)
        open_.try_emplace(step.name, std::move(connection), *std::move(begun), step.read_only);
    }
    failed_.erase(step.name);
    if (has_begun) return "ok";
    open_.erase(step.name);
    failed_.insert(step.name);
    return step.deferrable ? "unsafe" : "refused";
  }

  Status change(Open& open, const Step& step) {
    Scoped& scoped = open.transaction;
    if (step.verb == "put" || step.verb == "del") {
      const Key key = step.numbers[0];
      open.writes.emplace_back(key,
                               step.verb == "put" ? std::optional(step.numbers[1]) : std::nullopt);
      return step.verb == "put" ? open.transaction.put(table_, key, step.numbers[1])
                                : open.transaction.erase(table_, key);
    }
    if (step.verb == "savepoint") {
      open.savepoints.push_back({step.other, scoped.savepoint(), open.writes.size()});
    } else if (step.verb == "rollback") {
      auto& savepoints = open.savepoints;
      while (!savepoints.empty() && savepoints.back().name != step.other) savepoints.pop_back();
      if (savepoints.empty())
        throw WrongLine(quote(step.name), " has no savepoint ", quote(step.other));
      scoped.roll_back_to(savepoints.back().moment);
      open.writes.resize(savepoints.back().writes);
    } else if (step.verb == "prepare") {
      if (!scoped.prepare()) return Status::kConflict;
      open.record = scoped.prepared_record().value();
    } else if (step.verb == "abort" && open.record) {
      static_cast<void>(scoped.abort_prepared([] { return true; }));
    } else if (step.verb == "commit") {
      if (!scoped.commit()) return Status::kConflict;
      for (const auto& [key, value] : open.writes) {
        value ? void(committed_[key] = *value) : void(committed_.erase(key));
      }
    }
    return Status::kOk;
  }

  static constexpr std::size_t kXidsForEach = 64;

  std::size_t max_open_;
  mvcckit::PredicateLockOptions locks_;
  std::map<Key, store::Value> committed_;
  std::optional<store::Store<>> store_;
  store::Table table_{};
  std::map<std::string, Open> open_;
  std::set<std::string> failed_;
};

}  // namespace

std::optional<std::string> run_steps(std::istream& in, std::ostream& out, std::size_t max_open,
                                     const mvcckit::PredicateLockOptions& locks) {
  std::optional<Scene> scene;
  std::string line;
  for (std::size_t number = 1; std::getline(in, line); ++number) {
    try {
      const Words words = words_of(line);
      if (words.empty()) continue;
      if (words == Words{"reset"}) {
        scene.reset();
        out << "reset\n";
        continue;
      }
      if (!scene) scene.emplace(max_open, locks);
      if (words == Words{"restart"}) {
        scene->restart();
        out << "restart\n";
        continue;
      }
      const std::string result = scene->run(Step(words));
      out << absl::StrJoin(words, " ") << " -> " << result << '\n';
    } catch (const WrongLine& error) {
      return absl::StrCat("line ", number, ": ", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace isolation
