// The containers that keep their first elements in place, against the standard library's.

#include "mvcckit/internal/predicate_locks/small_first.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <string>

namespace mvcckit::internal::small_first_test {
namespace {

// Keys start at zero, which is also the key of the entry in place before any is added.
TEST(NewestFirstMap, AnswersAsAMapDoesAndDropsOnlyObsoleteEntries) {
  const auto is_obsolete = [](const std::string& value) { return value.size() % 3 == 0; };
  std::minstd_rand random(1);
  for (const unsigned keys : {1U, 3U, 40U}) {
    NewestFirstMap<unsigned, std::string> map;
    std::map<unsigned, std::string> expected;
    for (int step = 0; step < 3000; ++step) {
      const auto key = static_cast<unsigned>(random() % keys);
      const auto action = random() % 16;
      const bool adds = action < 9;
      if (adds) {
        map.find_or_add(key, is_obsolete) += 'x';
        expected[key] += 'x';
      } else if (action == 9) {
        map.sweep([](unsigned /*key*/, std::string& value) { value.pop_back(); });
        for (auto& [other, value] : expected) value.pop_back();
        std::erase_if(expected, [](const auto& entry) { return entry.second.empty(); });
      } else if (expected.erase(key) != 0) {
        map.find(key)->clear();
        map.erase(key);
      }

      std::map<unsigned, std::string> listed;
      map.for_each([&](unsigned other, const std::string& value) { listed[other] += value; });
      std::erase_if(expected, [&](const auto& entry) {
        const auto& [other, value] = entry;
        return adds && other != key && is_obsolete(value) && !listed.contains(other);
      });
      ASSERT_EQ(listed, expected);
      ASSERT_EQ(map.size(), expected.size());
      for (unsigned other = 0; other < keys; ++other) {
        const std::string* const found = map.find(other);
        ASSERT_EQ(found != nullptr ? *found : "", listed[other]);
      }
    }
  }
}

TEST(SmallFirstSet, AnswersAsASetDoesBelowAndAboveItsRoom) {
  std::minstd_rand random(1);
  SmallFirstSet<unsigned> set;
  for (unsigned round = 0; round < 200; ++round) {
    const unsigned elements = 1 + round % 25;
    std::multiset<unsigned> expected;
    for (int step = 0; step < 60; ++step) {
      const auto element = static_cast<unsigned>(random() % elements);
      ASSERT_EQ(set.contains(element), expected.contains(element));
      if (random() % 3 == 0) {
        set.erase(element);
        expected.erase(element);
      } else if (!expected.contains(element)) {
        set.insert(element);
        expected.insert(element);
      }
      ASSERT_EQ(set.size(), expected.size());
    }
    std::multiset<unsigned> drained;
    set.drain([&](unsigned element) { drained.insert(element); });
    ASSERT_EQ(drained, expected);
    ASSERT_EQ(set.size(), 0U);
  }
}

}  // namespace
}  // namespace mvcckit::internal::small_first_test
