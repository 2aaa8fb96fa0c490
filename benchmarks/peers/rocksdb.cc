// GetSnapshot and ReleaseSnapshot on a TransactionDB with its default, write-committed policy.

#include <rocksdb/utilities/transaction_db.h>
#include <rocksdb/version.h>

#include <memory>
#include <string>
#include <vector>

#include "benchmarks/peers/peers.h"

namespace bench {
namespace {

class RocksDb {
 public:
  explicit RocksDb(std::size_t writers) : writers_(writers) {
    rocksdb::Options options;
    options.create_if_missing = true;
    options.avoid_flush_during_shutdown = true;
    rocksdb::TransactionDB* db = nullptr;
    check(rocksdb::TransactionDB::Open(options, {}, directory_.path(), &db));
    db_.reset(db);
    for (std::size_t i = 0; i < writers; ++i) begin(i);
  }

  void commit(std::size_t writer) {
    check(writers_[writer]->Commit());
    begin(writer);
  }

  void snapshot() {
    const rocksdb::Snapshot* const snapshot = db_->GetSnapshot();
    require(snapshot != nullptr, "no snapshot");
    db_->ReleaseSnapshot(snapshot);
  }

 private:
  static void check(const rocksdb::Status& status) {
    require(status.ok(), status.ToString().c_str());
  }

  void begin(std::size_t writer) {
    rocksdb::WriteOptions options;
    options.disableWAL = true;
    writers_[writer].reset(db_->BeginTransaction(options));
    check(writers_[writer]->Put(std::to_string(writer), "value"));
  }

  ScratchDirectory directory_;
  std::unique_ptr<rocksdb::TransactionDB> db_;
  std::vector<std::unique_ptr<rocksdb::Transaction>> writers_;
};

const bool registered = at_start([] {
  benchmark::AddCustomContext("rocksdb", rocksdb::GetRocksVersionAsString());
  add_peer<RocksDb>("rocksdb");
});

}  // namespace
}  // namespace bench
