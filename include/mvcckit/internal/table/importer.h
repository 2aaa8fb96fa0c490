// Checks that a snapshot has come from a table or horizon, and has a cache adopt it.
// snapshot_import.h has the contracts.
//
// An export is a snapshot's text, '@', and a seal: a hash of that text and the table's identity. If
// a CsnTable follows a log, '@' and the snapshot's CSN come before that. A foreign snapshot, as
// roster.h defines it, has another seal. The seal guards against accidents, and not against
// forgery.

#ifndef MVCCKIT_INTERNAL_TABLE_IMPORTER_H_
#define MVCCKIT_INTERNAL_TABLE_IMPORTER_H_

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mvcckit/expirable_reader.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/horizon/roster.h"
#include "mvcckit/internal/snapshot/parser.h"
#include "mvcckit/internal/table/inside.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/snapshot_text.h"

namespace mvcckit::internal {

struct Importer {
  // `handle` is not empty.
  static void check_own(const char* call, const auto& table, const auto& handle) {
    if (Inside::readers(table).owns(handle.entry_->owner->pin())) return;
    misuse("%s: the snapshot belongs to another table", call);
  }

  static std::string to_text(const auto& table, const auto& handle) {
    std::string text = to_string(*handle);
    check_own("export_snapshot", table, handle);
    if constexpr (requires { handle->csn(); }) {
      if (table.follows_log())
        text += '@' + std::to_string(static_cast<std::uint64_t>(handle->csn()));
    }
    return text += seal_for(table, text, handle.entry_->is_foreign);
  }

  template <class Source, class Policy>
  static Result<PinnedSnapshot<typename Source::Snapshot, Policy>> from_text(
      auto& table, SnapshotCache<Source, Policy>& reader, std::string_view text) {
    text = trimmed(text);
    const std::string_view sealed = text.substr(0, text.rfind('@'));
    if (sealed == text) {
      return Error{Error::kBadSnapshot,
                   "the text has no seal: it is cut short, or is not from export_snapshot"};
    }
    const std::string_view seal = text.substr(sealed.size());
    const bool is_foreign = seal != seal_for(table, sealed, false);
    if (is_foreign && seal != seal_for(table, sealed, true)) {
      return Error{Error::kBadSnapshot,
                   "the text's seal is wrong: it is damaged, or is from another table"};
    }
    const std::string_view plain = sealed.substr(0, sealed.find('@'));
    const auto parsed = parse_snapshot(plain);
    if (!parsed) return parsed.error();
    std::uint64_t csn = 0;
    if (plain != sealed) std::from_chars(&text[plain.size() + 1], &text[sealed.size()], csn);
    return from_snapshot(table, reader, *parsed, csn, is_foreign);
  }

  template <class Source, class Policy>
  static Result<PinnedSnapshot<typename Source::Snapshot, Policy>> from_storage(
      auto& table, SnapshotCache<Source, Policy>& reader, const Snapshot<>& stored) {
    // The table would hand those xids out again, and the snapshot would see their new writes.
    if (stored.xmax() > Inside::birth(table).first_xid) {
      return not_ours("its xmax is past first_xid " +
                      std::to_string(Inside::birth(table).first_xid));
    }
    const bool is_first_state = Inside::birth(table).started_at(stored.xmax(), stored.running());
    return from_snapshot(table, reader, stored, 0, /*is_foreign=*/!is_first_state);
  }

  template <class Reader>
  static Result<ExpirableSnapshot<Reader>> from_text(auto& table, ExpirableReader<Reader>& reader,
                                                     std::string_view text) {
    auto handle = from_text(table, reader.renewed(), text);
    if (!handle) return handle.error();
    return ExpirableSnapshot<Reader>(*std::move(handle));
  }

  template <class Reader>
  static std::string to_text(const auto& table, const ExpirableSnapshot<Reader>& snapshot) {
    return to_text(table, snapshot.handle_);
  }

  static auto from_value(auto& horizon, auto& cache, auto& theirs, std::uint64_t xmin) {
    const auto refusal = [=](const auto& /*now*/, std::uint64_t its_xmin) -> std::optional<Error> {
      if (xmin > its_xmin) return not_finished(its_xmin);
      return std::nullopt;
    };
    return cache.adopt(horizon.pins_, {0, xmin, 0}, refusal,
                       [&](auto& snapshot) { snapshot = std::move(theirs); });
  }

 private:
  template <class Source, class Policy>
  static Result<PinnedSnapshot<typename Source::Snapshot, Policy>> from_snapshot(
      auto& table, SnapshotCache<Source, Policy>& reader, const Snapshot<>& theirs,
      std::uint64_t csn, bool is_foreign) {
    const std::vector<std::uint64_t> running = theirs.running();
    if (theirs.xmin() != (running.empty() ? theirs.xmax() : running.front())) {
      return not_ours("its xmin is neither a running xid nor xmax");
    }

    const auto refusal = [&](const auto& now, std::uint64_t /*its_xmin*/) -> std::optional<Error> {
      if (theirs.xmax() > now.xmax()) return not_finished(theirs.xmax() - 1);
      for (const std::uint64_t xid : now.running()) {
        if (theirs.had_finished(xid)) return not_finished(xid);
      }
      return std::nullopt;
    };
    const SnapshotBounds bounds{is_foreign ? 0 : theirs.xmax() - running.size(), theirs.xmin(),
                                theirs.xmax()};
    return reader.adopt(Inside::readers(table), bounds, refusal, [&](auto& snapshot) {
      reader.state().source->restore(snapshot, theirs.xmax(), running, csn);
    });
  }

  static std::string seal_for(const auto& table, std::string_view text, bool is_foreign) {
    std::uint64_t hash = scramble(Inside::birth(table).identity + (is_foreign ? 1 : 0));
    for (const char byte : text) hash = scramble(hash + static_cast<unsigned char>(byte));
    return '@' + std::to_string(hash);
  }

  static Error not_ours(const std::string& why) {
    return {Error::kBadSnapshot, "the snapshot is not from this table: " + why};
  }

  static Error not_finished(std::uint64_t xid) {
    return not_ours("xid " + std::to_string(xid) + " has not finished here");
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_IMPORTER_H_
