// What `cursor` returns, for a holder of predicate locks and for an SSI session.
//
// A cursor locks the tuples of one scan. It must not outlive its holder or session, and starts
// afresh with their next transaction.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_SCAN_CURSOR_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_SCAN_CURSOR_H_

#include <cstdint>

#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Locker, class Key>
class ScanCursor {
 public:
  ScanCursor(Locker& locker, RelationId relation) : locker_(&locker), relation_(relation) {}

  // Records a read of `key` in the cursor's relation, whether or not its row exists. If the engine
  // has pages, `page` is the key's page. Once the cursor has found that page or the relation
  // locked, the call takes one comparison. Otherwise it acts as the holder's `lock_tuple` does.
  void lock_tuple(const KeyView<Key>& key, PageId page = kNoPage) {
    const auto number = static_cast<std::uint64_t>(page);
    if ((number & mask_) + locker_->epoch() == covered_) [[likely]] {
      return;
    }
    const Granularity cover = lock(*locker_, relation_, key, page);
    if (cover != Granularity::kPage && cover != Granularity::kRelation) return;
    mask_ = cover == Granularity::kPage ? ~std::uint64_t{0} : 0;
    covered_ = (number & mask_) + locker_->epoch();
  }

 private:
  // Static and out of line, so that the scan's loop is small and keeps the cursor in registers.
  [[gnu::noinline]] static Granularity lock(Locker& locker, RelationId relation,
                                            const KeyView<Key>& key, PageId page) {
    return locker.lock_tuple(relation, key, page);
  }

  Locker* locker_;
  RelationId relation_;
  std::uint64_t mask_ = 0;
  std::uint64_t covered_ = locker_->epoch() + 1;  // At first no page matches.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_SCAN_CURSOR_H_
