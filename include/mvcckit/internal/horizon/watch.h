// How a SnapshotCache learns that its snapshot is out of date: it watches one shared word.
//
// For an engine's own table that word is always the count of completions. Our tables have no such
// count, which every commit would have to write, and name another word with each snapshot.

#ifndef MVCCKIT_INTERNAL_HORIZON_WATCH_H_
#define MVCCKIT_INTERNAL_HORIZON_WATCH_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <type_traits>

namespace mvcckit::internal {

// The snapshot is current for as long as `word` has `value`.
template <class Word>
struct Watch {
  static constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

  // Whether there is a snapshot, and at most 2^16 completions lie between it and `count`.
  bool is_near(std::uint64_t count) const { return value != kNever && count - value <= 1 << 16; }

  const Word* word = nullptr;
  std::uint64_t value = kNever;
};

// A source whose `fill(snapshot, watch)` sets the watch. It is passed the watch of the snapshot
// that it overwrites, or else its `first_watch()`, which never matches.
template <class Source>
concept WatchedSource = requires(Source& source) { source.first_watch(); };

template <class Source>
auto first_watch(Source& source) {
  if constexpr (WatchedSource<Source>) {
    return source.first_watch();
  } else {
    return Watch<std::remove_cvref_t<decltype(source.completions())>>{
        std::addressof(source.completions())};
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_WATCH_H_
