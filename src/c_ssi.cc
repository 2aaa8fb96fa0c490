// The C interface to SSI. mvcckit/c_ssi.h has the contracts. This file needs C++20 and exceptions.

#include "mvcckit/c_ssi.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "mvcckit/internal/c_api/handles.h"
#include "mvcckit/internal/c_api/status.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/ssi.h"

using mvcckit::Owner, mvcckit::PageId, mvcckit::RelationId;
using mvcckit::internal::array_at, mvcckit::internal::CSnapshot, mvcckit::internal::fail,
    mvcckit::internal::guarded, mvcckit::internal::misuse, mvcckit::internal::status_of;
using Ssi = mvcckit::Ssi<std::uint64_t>;

static_assert(PageId{MVCCKIT_NO_PAGE} == mvcckit::kNoPage);
static_assert(Owner{MVCCKIT_LEFT_PREPARED} == mvcckit::kLeftPrepared);
static_assert(sizeof(Ssi::Start) <= sizeof(mvcckit_start));

// NOLINTBEGIN(readability-identifier-naming): C knows these names.

struct mvcckit_ssi {
  std::optional<mvcckit_table> table;  // First, so that it goes last.
  std::shared_ptr<Ssi> view;
};

struct mvcckit_session {
  std::optional<mvcckit_table> table;
  Ssi::Session session;
};

// NOLINTEND(readability-identifier-naming)

namespace {

mvcckit::PredicateLockOptions options_from(const mvcckit_ssi_options* given) {
  const mvcckit_ssi_options from = given != nullptr ? *given : mvcckit_ssi_options{};
  mvcckit::PredicateLockOptions options;
  if (from.max_sessions != 0) options.max_holders = from.max_sessions;
  if (from.max_tuples_per_page != 0) options.max_tuples_per_page = from.max_tuples_per_page;
  if (from.max_locks_per_relation != 0)
    options.max_locks_per_relation = from.max_locks_per_relation;
  if (from.memory_budget != 0) options.memory_budget = from.memory_budget;
  if (from.table != nullptr) from.table->with([&](auto& table) { options.table = &table; });
  return options;
}

mvcckit_status open_ssi(bool is_new, void* memory, std::size_t bytes,
                        const mvcckit_ssi_options* given, mvcckit_ssi** ssi) {
  return guarded([&] {
    auto opened = std::make_unique<mvcckit_ssi>();  // Before the memory is written.
    auto view = mvcckit::internal::open_part<Ssi>(
        is_new, mvcckit::internal::bytes_at(memory, bytes), options_from(given));
    if (!view) return fail(view.error());
    opened->view = *std::move(view);
    if (given != nullptr && given->table != nullptr) opened->table = *given->table;
    if (is_new && opened->table) opened->table->with([](auto& table) { table.core().join_ssi(); });
    *ssi = opened.release();
    return MVCCKIT_OK;
  });
}

// Returns the status of a call that says by `false` that the transaction is refused.
mvcckit_status unless_refused(mvcckit_session* session, auto call) {
  // In the order of FailureCause.
  static constexpr std::array<const char*, mvcckit::SsiCounters::kCauses> kCauses = {
      "two read-write dependencies in a row leave the transaction no place in a serial order",
      "the transaction has a dependency that rests on a promoted lock, and may be needless",
      "the transaction has a dependency that rests on a summary; a higher memory_budget may help",
      "the transaction has missed a writer that was prepared before a restart",
      "the transaction may have missed a writer that committed before it began",
      "an earlier call of the transaction has failed",
      "the snapshot is from a follower",
      "a validated writer has been left in doubt",
      "the transaction has missed a version that has a stamp"};
  return guarded([&] {
    if (call(session->session)) return MVCCKIT_OK;
    return fail(MVCCKIT_REFUSED, kCauses[std::size_t(session->session.conflict().value().cause)]);
  });
}

}  // namespace

mvcckit_status mvcckit_ssi_bytes(const mvcckit_ssi_options* options, size_t* bytes) {
  return guarded([&] { *bytes = mvcckit::shared_bytes<Ssi>(options_from(options)); });
}

mvcckit_status mvcckit_ssi_create(void* memory, size_t bytes, const mvcckit_ssi_options* options,
                                  mvcckit_ssi** ssi) {
  return open_ssi(/*is_new=*/true, memory, bytes, options, ssi);
}

mvcckit_status mvcckit_ssi_attach(void* memory, size_t bytes, const mvcckit_ssi_options* options,
                                  mvcckit_ssi** ssi) {
  return open_ssi(/*is_new=*/false, memory, bytes, options, ssi);
}

void mvcckit_ssi_close(mvcckit_ssi* ssi) { delete ssi; }

mvcckit_status mvcckit_ssi_split_page(mvcckit_ssi* ssi, uint64_t relation, uint64_t from,
                                      uint64_t to) {
  return guarded([&] { ssi->view->split_page(RelationId{relation}, PageId{from}, PageId{to}); });
}

mvcckit_status mvcckit_ssi_drop_relation(mvcckit_ssi* ssi, uint64_t relation, uint64_t heir) {
  return guarded([&] { ssi->view->drop_relation(RelationId{relation}, RelationId{heir}); });
}

mvcckit_status mvcckit_ssi_reclaim(mvcckit_ssi* ssi, uint64_t dead, const uint64_t* running,
                                   size_t count) {
  return guarded([&] {
    const auto xids = array_at(running, count);
    ssi->view->reclaim(Owner{dead},
                       [=](uint64_t xid) { return std::ranges::count(xids, xid) != 0; });
  });
}

mvcckit_status mvcckit_ssi_take_census(mvcckit_ssi* ssi, mvcckit_census* census) {
  return guarded([&] {
    if (!ssi->table) misuse("take_census: the SSI has no table");
    ssi->table->with([&](auto& table) { census->take(table, *ssi->view); });
  });
}

mvcckit_status mvcckit_session_open(mvcckit_ssi* ssi, uint64_t owner, mvcckit_session** session) {
  return guarded([&] {
    auto opened = ssi->view->open_session(Owner{owner});
    if (!opened) return fail(MVCCKIT_FULL, "the SSI has max_sessions sessions");
    *session = new mvcckit_session{ssi->table, *std::move(opened)};
    return MVCCKIT_OK;
  });
}

void mvcckit_session_close(mvcckit_session* session) { delete session; }

mvcckit_status mvcckit_session_begin(mvcckit_session* session,
                                     const mvcckit_begin_options* options) {
  const mvcckit_begin_options given = options != nullptr ? *options : mvcckit_begin_options{};
  return guarded(
      [&] { session->session.core().begin_before_snapshot(given.read_only, given.is_in_order); });
}

mvcckit_status mvcckit_session_took_snapshot(mvcckit_session* session,
                                             const mvcckit_snapshot* snapshot) {
  return guarded([&] {
    auto& core = session->session.core();
    if (session->table.has_value() != (snapshot != nullptr))
      misuse("took_snapshot: pass a snapshot exactly if the SSI has a table");
    if (snapshot == nullptr) return core.begin_after_snapshot(nullptr);
    const CSnapshot& held = CSnapshot::of(snapshot);
    if (held.reader == nullptr || held.reader->kind == mvcckit::ReaderKind::kBackground)
      misuse("took_snapshot: the snapshot has been released, or is a background reader's");
    mvcckit::internal::with(held.handle, [&](auto& handle) { core.begin_after_snapshot(handle); });
  });
}

mvcckit_status mvcckit_session_is_safe(mvcckit_session* session, bool* is_safe) {
  return guarded([&] { *is_safe = session->session.is_safe(); });
}

mvcckit_status mvcckit_session_await_safe(mvcckit_session* session, double seconds, bool* is_safe) {
  struct Unsafe {};
  return guarded([&] {
    try {
      *is_safe = session->session.await_safe(std::chrono::duration<double>(seconds),
                                             [] { throw Unsafe(); });
      if (*is_safe || !session->session.core().has_stopped()) return MVCCKIT_OK;
      return fail(MVCCKIT_MISUSE, "await_safe: a writer has been left in doubt; restart first");
    } catch (const Unsafe&) {
      return fail(MVCCKIT_REFUSED, "a writer has made the snapshot unsafe");
    }
  });
}

mvcckit_status mvcckit_session_export_start(mvcckit_session* session, mvcckit_start* start) {
  return guarded([&] {
    const Ssi::Start exported = session->session.export_start();
    *start = {};
    std::memcpy(start->words, &exported, sizeof exported);
  });
}

mvcckit_status mvcckit_session_begin_at(mvcckit_session* session, const mvcckit_start* start,
                                        bool read_only) {
  return guarded([&] {
    std::array<std::byte, sizeof(Ssi::Start)> bytes;
    std::memcpy(bytes.data(), start->words, bytes.size());
    return status_of(
        session->session.begin_at(std::bit_cast<Ssi::Start>(bytes), {.read_only = read_only}));
  });
}

mvcckit_status mvcckit_session_lock_tuple(mvcckit_session* session, uint64_t relation, uint64_t key,
                                          uint64_t page, bool* has_relation) {
  return guarded([&] {
    const auto cover = session->session.lock_tuple(RelationId{relation}, key, PageId{page});
    if (has_relation != nullptr) *has_relation = cover == mvcckit::Granularity::kRelation;
  });
}

mvcckit_status mvcckit_session_lock_page(mvcckit_session* session, uint64_t relation,
                                         uint64_t page) {
  return guarded([&] { session->session.lock_page(RelationId{relation}, PageId{page}); });
}

mvcckit_status mvcckit_session_lock_range(mvcckit_session* session, uint64_t relation,
                                          uint64_t least, uint64_t greatest) {
  return guarded([&] {
    if (greatest < least) misuse("lock_range: `greatest` is below `least`");
    session->session.lock_range(RelationId{relation},
                                {.low = least, .high = greatest, .includes_high = true});
  });
}

mvcckit_status mvcckit_session_lock_relation(mvcckit_session* session, uint64_t relation) {
  return guarded([&] { session->session.lock_relation(RelationId{relation}); });
}

mvcckit_status mvcckit_session_missed(mvcckit_session* session, uint64_t writer,
                                      uint64_t relation) {
  return unless_refused(session, [&](auto& it) { return it.missed(writer, RelationId{relation}); });
}

mvcckit_status mvcckit_session_add_xid(mvcckit_session* session, uint64_t xid) {
  return guarded([&] { session->session.add_xid(xid); });
}

mvcckit_status mvcckit_session_roll_back_to(mvcckit_session* session, uint64_t xid) {
  return guarded([&] { session->session.roll_back_to(xid); });
}

mvcckit_status mvcckit_session_wrote(mvcckit_session* session, uint64_t relation, uint64_t key,
                                     uint64_t page) {
  return unless_refused(
      session, [&](auto& it) { return it.wrote(RelationId{relation}, key, PageId{page}); });
}

mvcckit_status mvcckit_session_wrote_relation(mvcckit_session* session, uint64_t relation) {
  return unless_refused(session, [&](auto& it) { return it.wrote(RelationId{relation}); });
}

mvcckit_status mvcckit_session_may_validate(mvcckit_session* session) {
  return unless_refused(session, [](auto& it) { return it.may_validate(); });
}

mvcckit_status mvcckit_session_validate(mvcckit_session* session) {
  return unless_refused(session, [](auto& it) { return it.validate(); });
}

mvcckit_status mvcckit_session_commit(mvcckit_session* session) {
  return guarded([&] { session->session.commit(); });
}

void mvcckit_session_abort(mvcckit_session* session) { session->session.abort(); }

mvcckit_status mvcckit_session_leave_in_doubt(mvcckit_session* session) {
  return guarded([&] { session->session.leave_in_doubt(); });
}

mvcckit_status mvcckit_session_prepared_record(mvcckit_session* session, char* record, size_t room,
                                               size_t* bytes) {
  return guarded([&] {
    return mvcckit::internal::copy_out("bytes", session->session.prepared_record(), record, room,
                                       bytes);
  });
}

mvcckit_status mvcckit_session_recover(mvcckit_session* session, const char* record, size_t bytes) {
  return guarded([&] {
    const auto text = array_at(record, bytes);
    return status_of(session->session.recover(std::string_view(text.data(), text.size())));
  });
}
