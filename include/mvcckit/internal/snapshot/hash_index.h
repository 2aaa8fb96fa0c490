// A hash set over an array of xids, for an array that is too long to scan.
//
// The first lookup builds the set, and lookups that arrive meanwhile scan the array. So does every
// lookup if memory has run out. A copy starts unbuilt.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_HASH_INDEX_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_HASH_INDEX_H_

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/snapshot/lazy.h"
#include "mvcckit/internal/snapshot/simd.h"

namespace mvcckit::internal {

// Whoever holds an index through this class compiles no hash set until it makes one.
template <class Xid>
class XidIndex {
 public:
  virtual ~XidIndex() = default;

  // `xids` is the same in every call until `invalidate`. Safe from many threads at once.
  virtual bool contains(std::span<const Xid> xids, Xid xid) const = 0;

  // Keeps the memory for the next array.
  virtual void invalidate() = 0;

  virtual std::unique_ptr<XidIndex> another() const = 0;
};

template <class Xid>
class HashIndex final : public XidIndex<Xid> {
 public:
  bool contains(std::span<const Xid> xids, Xid xid) const override {
    const Hash* const hash = hash_.get();
    return hash != nullptr ? hash->contains(xid) : build_or_scan(xids, xid);
  }

  void invalidate() override { hash_.invalidate(); }
  std::unique_ptr<XidIndex<Xid>> another() const override { return std::make_unique<HashIndex>(); }

 private:
  using Hash = absl::flat_hash_set<Xid, StableHash>;

  [[gnu::noinline]] bool build_or_scan(std::span<const Xid> xids, Xid xid) const {
    const Hash* built = nullptr;
    if_memory_allows([&] { built = hash_.try_build([xids](Hash& hash) { fill(hash, xids); }); });
    return built != nullptr ? built->contains(xid) : scan(xids, xid);
  }

  // An abseil table is left broken if it fails to grow, so only its constructor may allocate.
  static void fill(Hash& hash, std::span<const Xid> xids) {
    // In a fuller table many lookups probe twice, at random. A tiny one may grow to shed
    // tombstones.
    const std::size_t buckets = std::max<std::size_t>(xids.size() * 7 / 2, 32);
    if (hash.capacity() < buckets) hash = Hash(buckets);
    hash.erase(hash.begin(), hash.end());  // Unlike `clear`, this keeps the memory.
    hash.insert(xids.begin(), xids.end());
  }

  Lazy<Hash> hash_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_HASH_INDEX_H_
