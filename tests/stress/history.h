// What committed transactions read and wrote, and whether their dependencies have a cycle.

#ifndef MVCCKIT_TESTS_STRESS_HISTORY_H_
#define MVCCKIT_TESTS_STRESS_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace mvcckit {

struct History {
  struct Transaction {
    // From 1. Of two writers of a key, the later has the higher id.
    std::uint64_t id = 0;
    std::vector<std::pair<int, std::uint64_t>> reads;  // A key and its writer, or 0 for none.
    std::set<int> writes;
  };

  bool has_cycle() const {
    std::map<int, std::set<std::uint64_t>> versions;
    for (const Transaction& transaction : committed) {
      for (const int key : transaction.writes) versions[key].insert(transaction.id);
    }
    std::map<std::uint64_t, std::vector<std::uint64_t>> successors;
    std::map<std::uint64_t, std::size_t> predecessors;
    const auto order = [&](std::uint64_t first, std::uint64_t second) {
      if (first == second) return;
      predecessors.try_emplace(first);
      successors[first].push_back(second);
      ++predecessors[second];
    };
    for (const Transaction& transaction : committed) {
      const auto precede_next = [&](int key, std::uint64_t version) {
        const auto next = versions[key].upper_bound(version);
        if (next != versions[key].end()) order(transaction.id, *next);
      };
      for (const int key : transaction.writes) precede_next(key, transaction.id);
      for (const auto& [key, writer] : transaction.reads) {
        order(writer, transaction.id);
        precede_next(key, writer);
      }
    }

    std::vector<std::uint64_t> sorted;
    for (const auto& [id, count] : predecessors) {
      if (count == 0) sorted.push_back(id);
    }
    for (std::size_t i = 0; i < sorted.size(); ++i) {
      for (const std::uint64_t id : successors[sorted[i]]) {
        if (--predecessors[id] == 0) sorted.push_back(id);
      }
    }
    return sorted.size() != predecessors.size();
  }

  std::vector<Transaction> committed;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_STRESS_HISTORY_H_
