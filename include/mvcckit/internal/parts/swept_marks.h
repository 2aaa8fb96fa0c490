// The abort marks that outlast their sweep, because an older snapshot may still ask about them.
//
// The list lies in the commit log's memory, so each sweep may run in another process. A sweeper may
// die anywhere. The list is then whole or empty, and a mark that it lacks waits for one more sweep.

#ifndef MVCCKIT_INTERNAL_PARTS_SWEPT_MARKS_H_
#define MVCCKIT_INTERNAL_PARTS_SWEPT_MARKS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/internal/parts/mark_set.h"
#include "mvcckit/internal/shared_memory/buffers.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

// Marks whose versions were gone when the table's rank was `rank`.
struct Swept {
  MarkGroup marks;
  std::uint64_t rank;
};

template <class Policy, class Lock>
class SweptMarks {
  using Writers = BufferWriters<Policy, Lock, 1>;

 public:
  SweptMarks(Region& region, std::size_t max_groups)
      : writers_(region, Buffers<Policy, 1>(region, words_for(max_groups))) {}

  // Gives each of `groups`, which are ascending, the rank of the sweep by which all its marks had
  // been swept. That is `rank` if the list does not have them all.
  std::vector<Swept> date(std::span<const MarkGroup> groups, std::uint64_t rank) const {
    auto draft = *writers_.take(0, 1, /*waits=*/true);
    const Buffer<Policy> list = draft.start(0, words_for(0));
    const std::size_t end = words_for(static_cast<std::size_t>(list[0]));
    std::vector<Swept> dated;
    std::size_t at = words_for(0);
    for (const MarkGroup& marks : groups) {
      while (at < end && list[at] < marks.group) at += 3;
      const bool is_listed =
          at < end && list[at] == marks.group && (marks.bits & ~list[at + 1]) == 0;
      dated.push_back({marks, is_listed ? list[at + 2] : rank});
    }
    return dated;
  }

  // Replaces the list. `swept` is in ascending order of groups.
  void replace(std::span<const Swept> swept) const {
    auto draft = *writers_.take(0, 1, /*waits=*/true);
    const Buffer<Policy> list = draft.start(0, words_for(swept.size()));
    list.set(0, 0);
    std::size_t at = words_for(0);
    for (const auto& [marks, rank] : swept) {
      for (const std::uint64_t word : {marks.group, marks.bits, rank}) list.set(at++, word);
    }
    list.set(0, swept.size());
  }

 private:
  // The list has a count, and then each group's number, bits and rank.
  static std::size_t words_for(std::size_t groups) { return 1 + 3 * groups; }

  Writers writers_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_SWEPT_MARKS_H_
