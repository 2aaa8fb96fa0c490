// Prints the version, and fails unless SSI stops a write skew. SSI needs the most of abseil.

#include <cstdint>
#include <cstdio>

#include "mvcckit/mvcckit.h"

#if MVCCKIT_VERSION < 100
#error "this needs mvcckit 0.1.0 or later"
#endif

int main() {
  constexpr mvcckit::RelationId kRelation{1};
  mvcckit::Ssi<int> ssi;
  auto first = ssi.open_session().value();
  auto second = ssi.open_session().value();

  // Each reads both keys, and then writes one.
  for (auto* session : {&first, &second}) {
    session->begin({}, [] { return 0; });
    session->lock_tuple(kRelation, 1);
    session->lock_tuple(kRelation, 2);
  }
  const auto commits = [&](auto& session, std::uint64_t xid, int key) {
    session.add_xid(xid);
    if (!session.wrote(kRelation, key, mvcckit::kNoPage) || !session.validate()) return false;
    session.commit();
    return true;
  };

  std::puts(mvcckit::kVersion);
  return commits(first, 10, 1) && !commits(second, 11, 2) ? 0 : 1;
}
