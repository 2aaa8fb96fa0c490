// Checks every kind of lookup in a snapshot against a plain set of the running xids.

#ifndef MVCCKIT_TESTS_SUPPORT_LOOKUPS_H_
#define MVCCKIT_TESTS_SUPPORT_LOOKUPS_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <vector>

#include "mvcckit/verdict.h"
#include "mvcckit/xid.h"

namespace mvcckit {

template <class Xid>
struct Truth {
  bool had_finished(Xid xid) const { return xid_precedes(xid, xmax) && !running.contains(xid); }

  bool all_had_finished(Xid least, Xid greatest) const {
    return xid_precedes(greatest, xmax) &&
           std::ranges::none_of(running, [=](Xid xid) { return xid - least <= greatest - least; });
  }

  Xid xmin = 0;
  Xid xmax = 0;
  std::set<Xid> running;
};

// Returns how many pages of several recent xids the snapshot found to be all finished.
template <class Xid>
std::size_t expect_answers(const auto& snapshot, const Truth<Xid>& truth, std::mt19937& random) {
  std::vector<Xid> marks(truth.running.begin(), truth.running.end());
  marks.insert(marks.end(), marks.size() / 16 + 1, truth.xmin);
  marks.insert(marks.end(), marks.size() / 16 + 1, truth.xmax);
  const auto recent = [&]() -> Xid {
    const Xid nearby = marks[random() % marks.size()] + Xid(random() % 3) - 1;
    // These differ from a recent 64-bit xid only in the high half.
    constexpr std::uint64_t kFar[] = {1ULL << 32, ~0ULL << 32, 1ULL << 63};
    if (random() % 16 == 0) return nearby + Xid(kFar[random() % 3]);
    return random() % 2 == 0 ? nearby : truth.xmin + Xid(random() % (truth.xmax - truth.xmin + 9));
  };

  for (const unsigned old_in_100 : {100U, 99U, 85U, 50U, 0U}) {
    std::vector<Xid> xids(random() % 8 == 0 ? 1020 + random() % 70 : random() % 200);
    std::vector<std::uint64_t> expected((xids.size() + 63) / 64);
    for (std::size_t i = 0; i < xids.size(); ++i) {
      xids[i] = random() % 100 < old_in_100 ? truth.xmin - 1 - Xid(random() % 1000) : recent();
      const bool finished = truth.had_finished(xids[i]);
      EXPECT_EQ(snapshot.had_finished(xids[i]), finished) << xids[i];
      expected[i / 64] |= std::uint64_t{finished} << i % 64;
    }
    expected.push_back(5);  // A word that the batch must leave alone.
    std::vector<std::uint64_t> mask(expected.size(), 5);
    snapshot.had_finished(xids, mask);
    EXPECT_EQ(mask, expected) << old_in_100 << "% old";
  }

  std::size_t decided = 0;
  for (int page = 0; page < 40; ++page) {
    const Xid least = recent();
    const Xid greatest = least + Xid(random() % (1U << random() % 12));
    if (xid_precedes(greatest, least)) continue;
    const Verdict verdict = snapshot.had_finished_between(least, greatest);
    if (!xid_precedes(least, truth.xmax) || (least == greatest && !truth.had_finished(least))) {
      EXPECT_EQ(verdict, Verdict::kNone) << least << " to " << greatest;
    } else if (least == greatest || xid_precedes(greatest, truth.xmin)) {
      EXPECT_EQ(verdict, Verdict::kAll) << least << " to " << greatest;
    } else if (verdict != Verdict::kAskEach) {
      EXPECT_TRUE(verdict == Verdict::kAll && truth.all_had_finished(least, greatest))
          << least << " to " << greatest;
      ++decided;
    }
  }
  return decided;
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_LOOKUPS_H_
