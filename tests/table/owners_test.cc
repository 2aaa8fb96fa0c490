// Whose readers, pins and xids a table has.

#include <map>
#include <random>

#include "mvcckit/diagnosis.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::owners_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;
using Owners = std::vector<Owner>;

MVCCKIT_TYPED_SUITE(OwnersTest, DefaultTables);

TYPED_TEST(OwnersTest, AreThoseOfIdleReadersPinsAndRunningXids) {
  TypeParam table;
  const Xid nobodys = table.begin().value();
  EXPECT_EQ(table.owners(), Owners());
  const auto idle = table.open_reader(Owner{30});
  const auto nameless = table.open_reader();
  const auto pin = table.pin_at(1, Owner{20});
  const Xid xid = table.begin(Owner{0}).value();
  const Xid also_nobodys = table.begin().value();
  EXPECT_EQ(table.owners(), (Owners{Owner{0}, Owner{20}, Owner{30}}));
  EXPECT_EQ(table.xids_left_by(Owner{0}), Xids{xid});
  EXPECT_EQ(table.xids_left_by(Owner{30}), Xids());
  table.finish(xid);
  EXPECT_EQ(table.owners(), (Owners{Owner{20}, Owner{30}}));
  EXPECT_EQ(running_xids(table), (Xids{nobodys, also_nobodys}));
}

TYPED_TEST(OwnersTest, AgreeWithAMapForXidsOfAnyAge) {
  for (const std::size_t max_running : {1U, 5U, 100U}) {
    TypeParam table({.max_running = max_running, .first_xid = (Xid{1} << 32) - 500});
    std::map<Xid, Owner> running;
    std::minstd_rand random(1);
    for (int step = 0; step < 10000; ++step) {
      const Owner owner = random() % 4 == 0 ? kNoOwner : Owner{random() % 3};
      if (const auto xid = table.begin(owner)) {
        running[*xid] = owner;
        continue;
      }
      const Owner asked{random() % 3};
      Xids expected;
      for (const auto& [xid, its] : running) {
        if (its == asked) expected.push_back(xid);
      }
      ASSERT_EQ(table.xids_left_by(asked), expected) << max_running << ", step " << step;
      const auto oldest_or_newest = random() % 100 == 0 ? running.begin() : --running.end();
      table.finish(running.extract(oldest_or_newest).key());
    }
  }
}

TYPED_TEST(OwnersTest, OfXidsMustFitIn32Bits) {
  TypeParam table;
  const Xid xid = table.begin(Owner{4294967294}).value();
  EXPECT_EQ(table.xids_left_by(Owner{4294967294}), Xids{xid});
  EXPECT_EQ(misuse_of([&] { return table.begin(Owner{4294967295}); }),
            "begin: owner is 4294967295, not from 0 to 4294967294");
  EXPECT_EQ(table.xids_left_by(Owner{4294967295}), Xids());
  EXPECT_NE(misuse_of([&] { return table.xids_left_by(kNoOwner); }), "no misuse");
  EXPECT_EQ(table.next_xid(), xid + 1);
}

}  // namespace
}  // namespace mvcckit::owners_test
