// The text of an exported snapshot. snapshot_import.h has the contracts.
//
// An export is a snapshot's text, '@', and a seal: a hash of that text and the table's identity. If
// a CsnTable follows a log, '@' and the snapshot's CSN come before that. A snapshot from before a
// restart has another seal. The seal guards against accidents, and not against forgery.

#ifndef MVCCKIT_INTERNAL_PARTS_EXPORTS_H_
#define MVCCKIT_INTERNAL_PARTS_EXPORTS_H_

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/snapshot/parser.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot_text.h"

namespace mvcckit::internal {

inline std::string seal_for(std::uint64_t identity, std::string_view text, bool is_foreign) {
  std::uint64_t hash = scramble(identity + (is_foreign ? 1 : 0));
  for (const char byte : text) hash = scramble(hash + static_cast<unsigned char>(byte));
  return '@' + std::to_string(hash);
}

std::string write_export(const auto& core, const auto& handle) {
  const auto& snapshot = core.snapshot_in("export_snapshot", handle);
  std::string text = to_string(snapshot);
  if constexpr (requires { snapshot.csn(); }) {
    if (core.follows_log())
      text += '@' + std::to_string(static_cast<std::uint64_t>(snapshot.csn()));
  }
  return text += seal_for(core.identity(), text, core.is_foreign(handle));
}

template <class Handle>
Result<Handle> adopt_export(auto& core, auto& reader, std::string_view text) {
  text = trimmed(text);
  const std::string_view sealed = text.substr(0, text.rfind('@'));
  if (sealed == text) {
    return Error{Error::kBadSnapshot,
                 "the text has no seal: it is cut short, or is not from export_snapshot"};
  }
  const std::string_view seal = text.substr(sealed.size());
  const bool is_foreign = seal != seal_for(core.identity(), sealed, false);
  if (is_foreign && seal != seal_for(core.identity(), sealed, true)) {
    return Error{Error::kBadSnapshot,
                 "the text's seal is wrong: it is damaged, or is from another table"};
  }
  const std::string_view plain = sealed.substr(0, sealed.find('@'));
  const auto parsed = parse_snapshot(plain);
  if (!parsed) return parsed.error();
  std::uint64_t csn = 0;
  if (plain != sealed) std::from_chars(&text[plain.size() + 1], &text[sealed.size()], csn);
  return core.adopt(reader, {*parsed, csn, is_foreign});
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_EXPORTS_H_
