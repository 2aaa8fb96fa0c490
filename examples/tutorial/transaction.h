// Step 2 of docs/guide/tutorial.md: snapshot isolation, where the first updater wins.

#ifndef MVCCKIT_EXAMPLES_TUTORIAL_TRANSACTION_H_
#define MVCCKIT_EXAMPLES_TUTORIAL_TRANSACTION_H_

#include <optional>
#include <utility>
#include <vector>

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"

namespace tutorial {

// Rolls back unless it is committed. It must not read or write once it has ended.
class Transaction {
 public:
  Transaction(Store& store, PinnedSnapshot snapshot)
      : store_(store), snapshot_(std::move(snapshot)) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { abort(); }

  // Taken at the first call. `begin` gives none while `max_running` xids are unfinished, which a
  // real engine would report.
  Xid xid() {
    if (xid_ == kNoXid) xid_ = store_.table.begin().value();
    return xid_;
  }

  std::optional<Value> get(const Key& key) const {
    return newest(store_, key, [this](Xid writer) { return sees(writer); });
  }

  bool sees(Xid writer) const { return writer == xid_ || snapshot_->had_finished(writer); }

  // False on a conflict. The caller then aborts.
  [[nodiscard]] bool put(const Key& key, Value value) {
    auto& chain = store_.chains[key];
    if (!chain.empty() && !sees(chain.front().xid)) return false;
    written_.push_back(key);  // First, in case memory runs out between the two.
    chain.push_front({xid(), value});
    return true;
  }

  void commit() { end(); }

  void abort() {
    for (const Key& key : written_) {
      auto& chain = store_.chains[key];
      while (!chain.empty() && chain.front().xid == xid_) chain.pop_front();
    }
    end();
  }

 private:
  static constexpr Xid kNoXid = 0;  // By default a table's xids start at 1.

  void end() {
    if (xid_ != kNoXid) store_.table.finish(std::exchange(xid_, kNoXid));
    written_.clear();
    snapshot_.reset();
  }

  Store& store_;
  PinnedSnapshot snapshot_;
  Xid xid_ = kNoXid;
  std::vector<Key> written_;
};

// Commits one write, which must not conflict.
inline void set(Store& store, Reader& reader, const Key& key, Value value) {
  Transaction transaction(store, reader.snapshot());
  CHECK(transaction.put(key, value));
  transaction.commit();
}

}  // namespace tutorial

#endif  // MVCCKIT_EXAMPLES_TUTORIAL_TRANSACTION_H_
