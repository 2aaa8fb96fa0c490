// Snapshots as text: `xmin:xmax:xid,xid,...`.
//
//   const auto snapshot = parse_snapshot("10:20:10,14,15");
//   if (snapshot) to_string(*snapshot);
//
// The text is xmin, a colon, xmax, a colon, and then the running xids with commas between them. The
// list may be empty, as in `20:20:`, but the second colon is required. These rules apply:
//
// - A number is decimal digits, with no sign or space. It must fit in the type Xid.
// - xmax must not precede xmin. The order is that of xid_precedes, so 32-bit xids wrap around.
// - Each running xid is xmin or later, and precedes xmax. Subxids are listed like other xids.
// - The running xids are listed oldest first. A repeated xid is accepted.
// - A UTF-8 byte order mark at the very start is ignored.
// - Spaces, tabs, carriage returns and line feeds before and after the text are ignored.
//
// What `to_string` writes, `parse_snapshot` reads back in this and every later release. The text
// has no checksum, so use `export_snapshot` to send a snapshot to another reader. These functions
// are safe from many threads at once, and wait for nothing but the memory allocator.
//
// PostgreSQL's pg_current_snapshot() has the same form, but leaves out running subxids. So its text
// has a function of its own, `parse_postgres_snapshot`.

#ifndef MVCCKIT_SNAPSHOT_TEXT_H_
#define MVCCKIT_SNAPSHOT_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "mvcckit/internal/snapshot/parser.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/xid.h"

namespace mvcckit {

// Returns the snapshot that `text` describes. Any bytes are safe to pass, and time and memory are
// linear in their length. Fails with kBadSnapshot and a message such as "xmax 5 precedes xmin 9 at
// offset 2", where the offset counts bytes from zero.
template <internal::XidArgument Xid = std::uint64_t>
Result<Snapshot<Xid>> parse_snapshot(std::string_view text) {
  return internal::SnapshotParser<Xid>(text).parse();
}

// Returns the snapshot in the text of pg_current_snapshot(), which lists only top-level xids. Take
// the text on a primary, in a transaction that has not written: PostgreSQL never lists the taker's
// own xid, and a standby lists no xids at all. Fails as `parse_snapshot` does, and also with
// kBadSnapshot if xmin precedes xmax but is not listed, which shows such an omission.
//
// The server prints 64-bit xids. If `Xid` has 32 bits, the snapshot has their low halves, as the
// server's rows do, and the call fails with kBadSnapshot if xmax is 2^31 or more after xmin.
template <internal::XidArgument Xid = std::uint64_t>
Result<OverflowedSnapshot<Xid>> parse_postgres_snapshot(std::string_view text) {
  const Result<Snapshot<>> listed = parse_snapshot(text);
  if (!listed) return listed.error();
  if (listed->had_finished(listed->xmin())) {
    return Error{Error::kBadSnapshot,
                 "xmin " + std::to_string(listed->xmin()) +
                     " is not listed as running, so the text is from a standby or from a writer"};
  }
  if (sizeof(Xid) < 8 && listed->xmax() - listed->xmin() >= std::uint64_t{1} << 31) {
    return Error{Error::kBadSnapshot, "xmin and xmax are too far apart for 32-bit xids"};
  }
  std::vector<Xid> running;
  for (const std::uint64_t xid : listed->running()) running.push_back(static_cast<Xid>(xid));
  OverflowedSnapshot<Xid> snapshot;
  snapshot.assign(static_cast<Xid>(listed->xmin()), static_cast<Xid>(listed->xmax()), running);
  return snapshot;
}

// Returns the text of a Snapshot or a CsnSnapshot, with no white space and no repeated xid.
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
