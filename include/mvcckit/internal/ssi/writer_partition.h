// One part of SSI's map from an xid to its transaction, or after the commit to its placement.
//
// Committed writers stay until every snapshot has them. At the budget the older ones are summarised
// as a range of xids. The latest commits are also listed apart, to expose a stale snapshot.

#ifndef MVCCKIT_INTERNAL_SSI_WRITER_PARTITION_H_
#define MVCCKIT_INTERNAL_SSI_WRITER_PARTITION_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/serial_order.h"

namespace mvcckit::internal {

// What is known of an xid, from the view of a snapshot that lacks it.
enum class Trace { kConcurrent, kCommittedBefore, kMaybeSummarised, kNone };

template <class Key, class Policy, class Lock>
class alignas(kPadding) WriterPartition final : public Partition<Policy, Lock> {
 public:
  struct Writer {
    bool empty() const { return committed == 0; }
    void clear() { *this = {}; }

    Participant<Key, Policy, Lock>* running = nullptr;
    std::size_t level = 0;        // The xid's index among its transaction's.
    std::uint64_t committed = 0;  // A tick, or kNever while it runs.
    Placement<Key> placement;
  };

  explicit WriterPartition(Budget<Policy>& budget) : Partition<Policy, Lock>(budget) {}

  // False if `xid` is here already.
  bool add(std::uint64_t xid, Participant<Key, Policy, Lock>& participant, std::size_t level) {
    const std::lock_guard guard(this->lock());
    Writer& writer = writers_.find_or_add(
        xid, [this](const Writer& other) { return other.committed <= this->budget().forgotten(); });
    if (!writer.empty()) return false;
    writer.running = &participant;
    writer.level = level;
    writer.committed = kNever;
    ++running_;
    return true;
  }

  void commit(std::uint64_t xid, std::uint64_t tick, const Placement<Key>& placement) {
    const std::lock_guard guard(this->lock());
    Writer& writer = *writers_.find(xid);
    writer.running = nullptr;
    writer.committed = tick;
    writer.placement = placement;
    --running_;
    link_bytes_ += bytes_of(placement);
    latest_[commits_++ % latest_.size()] = {xid, tick};
    this->note_remnant(tick);
    this->note_insertion();
    this->charge(load().bytes);
  }

  void abort(std::uint64_t xid) {
    const std::lock_guard guard(this->lock());
    writers_.find(xid)->clear();
    writers_.erase(xid);
    --running_;
  }

  // If the writer runs or committed after `since`, calls `visit` on it with the lock held.
  Trace find(std::uint64_t xid, std::uint64_t since, auto visit) {
    const std::lock_guard guard(this->lock());
    if (const Writer* const writer = writers_.find(xid); writer != nullptr && !writer->empty()) {
      if (writer->committed <= since) return Trace::kCommittedBefore;
      visit(*writer);
      return Trace::kConcurrent;
    }
    for (const Commit& commit : latest_) {
      if (commit.xid == xid && commit.tick <= since) return Trace::kCommittedBefore;
    }
    const bool is_inside = summary_.first_xid <= xid && xid <= summary_.last_xid;
    return is_inside && summary_.committed > since ? Trace::kMaybeSummarised : Trace::kNone;
  }

 private:
  using Map = NewestFirstMap<std::uint64_t, Writer>;

  struct Summary {
    std::uint64_t first_xid = kNever;
    std::uint64_t last_xid = 0;
    std::uint64_t committed = 0;
  };

  struct Commit {
    std::uint64_t xid = 0;
    std::uint64_t tick = kNever;
  };

  std::size_t bytes_of(const Placement<Key>& placement) const {
    return placement.rewound_by ? placement.rewound_by->bytes(this->budget().bytes_per_key()) : 0;
  }

  // Running xids cannot be given back, and so are outside the budget.
  PartitionLoad load() const override {
    const std::size_t committed = writers_.size() - running_;
    return {writers_.size() + (summary_.committed != 0), committed,
            committed * (Map::kEntryBytes + 2 * sizeof(void*)) + link_bytes_};
  }

  void drop(Sweep& sweep) override {
    if (summary_.committed <= sweep.forgotten) summary_ = {};
    link_bytes_ = 0;
    writers_.sweep([&](std::uint64_t xid, Writer& writer) {
      const auto summarise = [&] {
        summary_ = {std::min(summary_.first_xid, xid), std::max(summary_.last_xid, xid),
                    std::max(summary_.committed, writer.committed)};
      };
      if (sweep.drops(writer.committed, summarise)) writer.clear();
      link_bytes_ += bytes_of(writer.placement);
    });
  }

  std::size_t running_ = 0;
  std::size_t link_bytes_ = 0;  // At least what the rewound writers keep.
  std::size_t commits_ = 0;
  Map writers_;
  Summary summary_;
  std::array<Commit, 32> latest_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_WRITER_PARTITION_H_
