// PostgreSQL's SSI (Ports and Grittner, VLDB 2012), with the calls of an mvcckit session.
//
// One lock guards the transactions and their conflicts, one the list of committed ones, and 16 the
// predicate locks. A range is locked by its index page, which here holds eight keys. In the rival's
// favour it has abseil's hash tables, no relation locks, no promotion and no summaries.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_POSTGRES_SSI_H_
#define MVCCKIT_BENCHMARKS_RIVALS_POSTGRES_SSI_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "benchmarks/rivals/locks.h"
#include "mvcckit/ssi.h"

namespace rivals {

// For one relation.
class PostgresSsi {
  struct Transaction;

 public:
  static constexpr std::uint64_t kKeysPerPage = 8;

  class Session {
   public:
    explicit Session(PostgresSsi& ssi) : ssi_(&ssi) {}

    auto begin(const mvcckit::BeginOptions& /*options*/, auto take_snapshot) {
      const std::lock_guard guard(ssi_->lock_);
      me_ = ssi_->add_transaction();
      return take_snapshot();
    }

    void lock_tuple(mvcckit::RelationId /*relation*/, std::uint64_t key) {
      ssi_->lock(*me_, 2 * key);
    }

    void lock_range(mvcckit::RelationId /*relation*/,
                    const mvcckit::KeyRange<std::uint64_t>& range) {
      for (auto page = page_of(*range.low); page <= page_of(*range.high - 1); page += 2) {
        ssi_->lock(*me_, page);
      }
    }

    bool missed(std::uint64_t xid, mvcckit::RelationId /*relation*/, std::uint64_t /*key*/) {
      const std::lock_guard guard(ssi_->lock_);
      const auto writer = ssi_->by_xid_.find(xid);
      return writer == ssi_->by_xid_.end() || !is_news(*me_, *writer->second) ||
             add_conflict(*me_, *writer->second, *me_);
    }

    void add_xid(std::uint64_t xid) {
      const std::lock_guard guard(ssi_->lock_);
      ssi_->by_xid_.emplace(me_->xid = xid, me_);
    }

    bool wrote(mvcckit::RelationId /*relation*/, std::uint64_t key, mvcckit::PageId /*page*/) {
      return ssi_->probe(*me_, 2 * key) && ssi_->probe(*me_, page_of(key));
    }

    bool validate() { return ssi_->prepare(*me_); }
    void commit() { ssi_->end(*me_, true); }
    void abort() { ssi_->end(*me_, false); }

   private:
    static std::uint64_t page_of(std::uint64_t key) { return key / kKeysPerPage * 2 + 1; }

    PostgresSsi* ssi_;
    Transaction* me_ = nullptr;
  };

  explicit PostgresSsi(const mvcckit::PredicateLockOptions& /*options*/) {}

  std::optional<Session> open_session() { return Session(*this); }

 private:
  static constexpr std::uint64_t kNotYet = UINT64_MAX;

  // The numbers count prepares and commits.
  struct alignas(128) Transaction {
    std::uint64_t began = 0;
    std::uint64_t prepared = 0;
    std::uint64_t committed = 0;
    std::uint64_t xid = 0;
    bool is_doomed = false;
    bool missed_a_commit = false;       // Set as it commits.
    std::vector<Transaction*> readers;  // Those that did not see its writes.
    std::vector<Transaction*> writers;  // Those whose writes it did not see.
    std::vector<std::uint64_t> targets;
  };

  struct Partition {
    SharedLock<> lock;
    absl::flat_hash_map<std::uint64_t, absl::InlinedVector<Transaction*, 2>> holders;
  };

  Partition& partition_of(std::uint64_t target) {
    return partitions_[static_cast<std::size_t>(target * 0x9e3779b97f4a7c15U >> 60)];
  }

  Transaction* add_transaction() {
    if (free_.empty()) free_.push_back(&all_.emplace_back());
    Transaction* const added = running_.emplace_back(free_.back());
    free_.pop_back();
    added->began = count_;
    added->prepared = added->committed = added->xid = kNotYet;
    added->is_doomed = false;
    return added;
  }

  void lock(Transaction& me, std::uint64_t target) {
    if (std::ranges::count(me.targets, target) != 0) return;
    me.targets.push_back(target);
    Partition& partition = partition_of(target);
    const std::lock_guard guard(partition.lock);
    partition.holders[target].push_back(&me);
  }

  bool probe(Transaction& me, std::uint64_t target) {
    Partition& partition = partition_of(target);
    const std::shared_lock partition_guard(partition.lock);
    const auto found = partition.holders.find(target);
    if (found == partition.holders.end()) return true;
    return std::ranges::all_of(found->second, [&](Transaction* reader) {
      if (reader == &me) return true;
      if (const std::shared_lock guard(lock_); !is_news(*reader, me)) return true;
      const std::lock_guard guard(lock_);
      return !is_news(*reader, me) || add_conflict(*reader, me, me);
    });
  }

  static bool is_news(const Transaction& reader, const Transaction& writer) {
    return &reader != &writer && !reader.is_doomed && !writer.is_doomed &&
           reader.committed > writer.began && std::ranges::count(reader.writers, &writer) == 0;
  }

  // False if `caller` must fail.
  static bool add_conflict(Transaction& reader, Transaction& writer, const Transaction& caller) {
    const auto is_far_side = [&](const Transaction* far) {
      return far->prepared != kNotYet &&
             far->prepared <= std::min(reader.committed, writer.committed);
    };
    const auto is_near_side = [&](const Transaction* near) {
      return !near->is_doomed && near->committed >= writer.prepared;
    };
    if ((writer.committed != kNotYet && writer.missed_a_commit) ||
        std::ranges::any_of(writer.writers, is_far_side) ||
        (writer.prepared != kNotYet && std::ranges::any_of(reader.readers, is_near_side))) {
      if (&caller == &writer || writer.prepared != kNotYet) return false;
      writer.is_doomed = true;
    }
    reader.writers.push_back(&writer);
    writer.readers.push_back(&reader);
    return true;
  }

  static bool is_running(const Transaction* transaction) {
    return transaction->committed == kNotYet && !transaction->is_doomed;
  }

  bool prepare(Transaction& me) {
    const std::lock_guard guard(lock_);
    if (me.is_doomed) return false;
    for (Transaction* pivot : me.readers) {
      if (!is_running(pivot) || std::ranges::none_of(pivot->readers, is_running)) continue;
      if (pivot->prepared != kNotYet) return false;
      pivot->is_doomed = true;
    }
    me.prepared = ++count_;
    return true;
  }

  // The oldest transaction to end also drops the committed ones that nothing overlaps any more.
  void end(Transaction& me, bool commits) {
    std::unique_lock guard(lock_);
    me.is_doomed = !commits;
    me.prepared = commits ? me.prepared : kNotYet;
    me.missed_a_commit = std::ranges::any_of(
        me.writers, [](const Transaction* writer) { return writer->committed != kNotYet; });
    if (commits) me.committed = ++count_;
    const bool was_oldest = running_.front() == &me;
    std::erase(running_, &me);
    const std::uint64_t horizon = running_.empty() ? count_ : running_.front()->began;
    guard.unlock();

    const std::lock_guard committed_guard(committed_lock_);
    commits ? committed_.push_back(&me) : drop(me);
    while (was_oldest && !committed_.empty() && committed_.front()->committed <= horizon) {
      drop(*committed_.front());
      committed_.pop_front();
    }
  }

  void drop(Transaction& old) {
    for (const std::uint64_t target : old.targets) {
      Partition& partition = partition_of(target);
      const std::lock_guard guard(partition.lock);
      const auto entry = partition.holders.find(target);
      entry->second.erase(std::ranges::find(entry->second, &old));
      if (entry->second.empty()) partition.holders.erase(entry);
    }
    old.targets.clear();
    const std::lock_guard guard(lock_);
    for (Transaction* reader : old.readers) std::erase(reader->writers, &old);
    for (Transaction* writer : old.writers) std::erase(writer->readers, &old);
    old.readers.clear();
    old.writers.clear();
    by_xid_.erase(old.xid);
    free_.push_back(&old);
  }

  SharedLock<> lock_;
  std::uint64_t count_ = 0;
  std::vector<Transaction*> running_;  // The oldest first.
  std::vector<Transaction*> free_;
  std::deque<Transaction> all_;
  absl::flat_hash_map<std::uint64_t, Transaction*> by_xid_;
  SharedLock<> committed_lock_;
  std::deque<Transaction*> committed_;
  std::array<Partition, 16> partitions_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_POSTGRES_SSI_H_
