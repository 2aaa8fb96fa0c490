// SSI without an engine: each test says by hand what a read could not see.

#ifndef MVCCKIT_TESTS_SSI_BY_HAND_H_
#define MVCCKIT_TESTS_SSI_BY_HAND_H_

#include <cstdint>
#include <string>
#include <utility>

#include "mvcckit/ssi.h"
#include "tests/support/support.h"

namespace mvcckit {

inline constexpr RelationId kTable{1};

// A transaction whose name is also its xid.
template <class Session>
struct Transaction {
  Transaction(auto& ssi, std::uint64_t id, bool read_only = false)
      : session(ssi.open_session().value()), name(id) {
    session.begin({name, read_only}, [] {});
  }

  void read(int key) { session.lock_tuple(kTable, key); }
  bool miss(const Transaction& writer, int key) {
    read(key);
    return session.missed(writer.name, kTable, key);
  }
  bool write(int key) {
    if (!std::exchange(has_xid, true)) session.add_xid(name);
    return session.wrote(kTable, key, kNoPage);
  }
  bool commit() { return session.validate() && (session.commit(), true); }

  // For example "1 -k5-> 2 -k6-> 3".
  std::string why() const {
    const auto text = [](auto number) { return number ? std::to_string(*number) : "?"; };
    const auto arrow = [&](const auto& d) { return " -k" + text(d.key) + "-> " + text(d.writer); };
    const Conflict<int>& conflict = session.conflict().value();
    EXPECT_TRUE(!conflict.out || conflict.out->reader == conflict.in.writer);
    return text(conflict.in.reader) + arrow(conflict.in) +
           (conflict.out ? arrow(*conflict.out) : "");
  }

  FailureCause cause() const { return session.conflict().value().cause; }

  Session session;
  std::uint64_t name;
  bool has_xid = false;
};

class SsiTest : public testing::Test {
 protected:
  using T = Transaction<Ssi<int>::Session>;
  static constexpr bool kReadOnly = true;

  // Commits a transaction that writes `key` and nothing else.
  static T overwrite(Ssi<int>& in, std::uint64_t name, int key) {
    T writer(in, name);
    EXPECT_TRUE(writer.write(key) && writer.commit());
    return writer;
  }

  // Begins transaction 2, which reads key 2 before transaction 3 overwrites that key and commits.
  T begin_pivot() {
    T pivot(ssi, 2);
    pivot.read(2);
    overwrite(ssi, 3, 2);
    return pivot;
  }

  Ssi<int> ssi;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SSI_BY_HAND_H_
