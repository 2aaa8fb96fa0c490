// A connection's cache of rows, by the recipe without locks from docs/guide/caches.md.

#ifndef MVCCKIT_TESTS_SIMULATION_CACHE_H_
#define MVCCKIT_TESTS_SIMULATION_CACHE_H_

#include <map>
#include <vector>

#include "tests/simulation/node.h"

namespace simulation {

template <class Table>
class Cache {
 public:
  explicit Cache(Node<Table>& node) : node_(node), subscriber_(node.ring.subscribe()) {}

  void read(typename Table::Reader& reader) {
    const auto snapshot = reader.snapshot();
    const auto reset = [this] {
      count("cache reset");
      answers_.clear();
    };
    subscriber_.drain([this](const Change& change) { pending_.push_back(change); }, reset);
    std::erase_if(pending_, [&](const Change& change) {
      if (!snapshot->had_finished(change.xid)) return false;
      answers_.erase(change.key);
      return true;
    });

    const Key key = node_.any_key();
    if (answers_.contains(key)) {
      count("read from a cache");
    } else {
      answers_[key] = node_.read(key, [&](Xid xid) {
        if (snapshot->had_finished(xid)) return true;
        pending_.push_back({xid, key});
        return false;
      });
    }
    node_.model.check_read(nullptr, view_of(*snapshot), key, answers_[key]);
  }

 private:
  Node<Table>& node_;
  Ring::Subscriber subscriber_;
  std::vector<Change> pending_;
  std::map<Key, Answer> answers_;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_CACHE_H_
