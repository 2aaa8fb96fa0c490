// Snapshots as text, in the format of PostgreSQL's pg_current_snapshot(): `xmin:xmax:xip,xip,...`.
//
//   const auto snapshot = parse_snapshot("10:20:10,14,15");
//   if (snapshot) to_string(*snapshot);
//
// Numbers are decimal, with no sign or space. The running xids lie in [xmin, xmax), oldest first.
// What `to_string` writes, `parse_snapshot` reads back in this and every later release.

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
