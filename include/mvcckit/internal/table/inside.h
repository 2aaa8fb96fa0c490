// How the parts that are built on a table reach its insides.

#ifndef MVCCKIT_INTERNAL_TABLE_INSIDE_H_
#define MVCCKIT_INTERNAL_TABLE_INSIDE_H_

namespace mvcckit::internal {

struct Inside {
  static auto& birth(const auto& table) { return *table.birth_; }
  static auto& committer(const auto& table) { return table.committer_; }
  static auto& counter(const auto& table) { return table.counter_; }
  static auto& finished(const auto& table) { return table.finished_; }
  static bool is_on_heap(const auto& table) { return table.region_.is_on_heap(); }
  static auto& readers(auto& table) { return table.pins_; }
  static auto& replayed(const auto& table) { return table.replayed_; }

  // The state that the reader's newest snapshot shows.
  static auto& frontier_of(const auto& reader) { return reader.state().watch.frontier; }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_INSIDE_H_
