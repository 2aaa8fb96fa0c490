// Snapshots as text: `xmin:xmax:xid,xid,...`.
//
//   const auto snapshot = parse_snapshot("10:20:10,14,15");
//   if (snapshot) to_string(*snapshot);
//
// Numbers are decimal, with no sign or space. The running xids lie in [xmin, xmax), oldest first.
// White space around the text is ignored. What `to_string` writes, `parse_snapshot` reads back in
// this and every later release.
//
// PostgreSQL's pg_current_snapshot() has the same form, but leaves out running subxids. So its text
// has a function of its own, `parse_postgres_snapshot`.

#ifndef MVCCKIT_SNAPSHOT_TEXT_H_
#define MVCCKIT_SNAPSHOT_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "mvcckit/internal/snapshot/parser.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/xid.h"

namespace mvcckit {

// Accepts any bytes. Time and memory are linear in the length of the text. Fails with kBadSnapshot
// and a message such as "xmax 5 precedes xmin 9 at offset 2", counting bytes from zero.
template <internal::XidArgument Xid = std::uint64_t>
Result<Snapshot<Xid>> parse_snapshot(std::string_view text) {
  return internal::SnapshotParser<Xid>(text).parse();
}

// Reads the text of pg_current_snapshot(), which lists top-level xids only. It must come from a
// transaction that has not written, on a primary: the text never lists its taker's own xid, and a
// standby's lists none. Fails as `parse_snapshot` does, and also if xmin shows such an omission.
template <internal::XidArgument Xid = std::uint64_t>
Result<OverflowedSnapshot<Xid>> parse_postgres_snapshot(std::string_view text) {
  const Result<Snapshot<Xid>> listed = parse_snapshot<Xid>(text);
  if (!listed) return listed.error();
  if (listed->had_finished(listed->xmin())) {
    return Error{Error::kBadSnapshot,
                 "xmin " + std::to_string(listed->xmin()) +
                     " is not listed as running, so the text is from a standby or from a writer"};
  }
  OverflowedSnapshot<Xid> snapshot;
  snapshot.assign(listed->xmin(), listed->xmax(), listed->running());
  return snapshot;
}

template <SnapshotView S>
[[nodiscard]] std::string to_string(const S& snapshot) {
  std::string text = std::to_string(snapshot.xmin()) + ':' + std::to_string(snapshot.xmax()) + ':';
  for (const auto xid : snapshot.running()) {
    if (text.back() != ':') text += ',';
    text += std::to_string(xid);
  }
  return text;
}

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_TEXT_H_
