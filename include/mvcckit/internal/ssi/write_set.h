// What one transaction has written: its xids, and the readers that its writes have met. Only its
// own thread uses it.
//
// A *level* is an xid with the writes that were made while it was the newest. A rollback drops
// levels.

#ifndef MVCCKIT_INTERNAL_SSI_WRITE_SET_H_
#define MVCCKIT_INTERNAL_SSI_WRITE_SET_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/predicate_locks/buckets.h"
#include "mvcckit/internal/predicate_locks/held_locks.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/ssi/bounds.h"

namespace mvcckit::internal {

template <class Key>
class WriteSet {
 public:
  // A write that has met a running reader. Its target is searched again, once that matters.
  struct Contested {
    // If not, the reader locked the target after the write, and reports a miss if it meets that.
    bool may_have_met(const Holder& reader) const { return (readers & bit_of(reader)) != 0; }

    Target target;
    std::uint64_t readers;
    std::size_t level;
    Link<Key> link;
  };

  std::span<const std::uint64_t> xids() const { return xids_; }
  std::span<const Place> places() const { return places_; }  // Of the xids' entries.
  std::span<const Contested> contested() const { return contested_; }

  // What its place must be after, by the remnants that its writes have met. Null if there is none.
  const Bound<Key>* after() const { return afters_.empty() ? nullptr : &afters_.back().second; }

  // `hold()` returns the place of the xid's entry.
  [[gnu::always_inline]] void add_xid(std::uint64_t xid, const auto& hold) {
    make_room(xids_);
    make_room(places_);
    places_.push_back(hold());
    xids_.push_back(xid);
  }

  // These two call `link()` only if they keep its result.

  void follow(std::uint64_t time, const auto& link) {
    if (after() != nullptr && time <= after()->time) return;
    Bound<Key> bound{time, link()};
    if (after() != nullptr && afters_.back().first == level()) afters_.pop_back();
    afters_.emplace_back(level(), std::move(bound));
  }

  void contest(const Target& target, const Holder& reader, const auto& link) {
    record_of(target, link).readers |= bit_of(reader);
  }

  // Keeps the first `levels`. It needs no memory.
  void keep(std::size_t levels) {
    xids_.resize(levels);
    places_.resize(levels);
    while (!afters_.empty() && afters_.back().first >= levels) afters_.pop_back();
    while (!contested_.empty() && contested_.back().level >= levels) contested_.pop_back();
  }

  void clear() {
    reuse(xids_);
    reuse(places_);
    if (!afters_.empty()) reuse(afters_);
    if (!contested_.empty()) reuse(contested_);
    if (!later_.empty()) decltype(later_)().swap(later_);
  }

 private:
  static constexpr std::size_t kFew = 64;

  // Neighbouring seats have different bits, and so have a seat's successive transactions.
  static std::uint64_t bit_of(const Holder& reader) {
    return std::uint64_t{1} << (reader.seat + 27 * reader.generation) % 64;
  }

  std::size_t level() const { return xids_.size() - 1; }

  // The first few writes in a cell keep their offsets. After those, one record stands for all of
  // the cell.
  Contested& record_of(const Target& target, const auto& link) {
    const auto first = std::span(contested_).first(std::min(contested_.size(), kFew));
    const auto same = std::ranges::find(first, target, &Contested::target);
    if (same != first.end()) return *same;
    if (contested_.size() >= kFew) {
      std::size_t& index =
          later_.try_emplace(target.hash + target.kind, contested_.size()).first->second;
      if (index < contested_.size() && contested_[index].target.hash == target.hash &&
          contested_[index].target.kind == target.kind) {
        contested_[index].target.has_any_offset |= contested_[index].target.offset != target.offset;
        return contested_[index];
      }
      index = contested_.size();
    }
    contested_.push_back({target, 0, level(), link()});
    return contested_.back();
  }

  std::vector<std::uint64_t> xids_;
  std::vector<Place> places_;
  std::vector<std::pair<std::size_t, Bound<Key>>> afters_;  // Each level that has raised it.
  std::vector<Contested> contested_;
  // Where each target lay in `contested_` after the first few, unless a rollback has dropped it.
  std::unordered_map<std::uint64_t, std::size_t> later_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_WRITE_SET_H_
