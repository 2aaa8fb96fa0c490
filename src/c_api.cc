// The C interface without SSI. The headers that mvcckit/c_api.h includes have the contracts. This
// file needs C++20 and exceptions.

#include "mvcckit/c_api.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "mvcckit/census.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/flat_snapshot.h"
#include "mvcckit/internal/c_api/handles.h"
#include "mvcckit/internal/c_api/repin.h"
#include "mvcckit/internal/c_api/sized_ring.h"
#include "mvcckit/internal/c_api/status.h"
#include "mvcckit/internal/parts/exports.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/transaction_table.h"

using mvcckit::Owner;
using mvcckit::ReaderKind;
using mvcckit::internal::array_at, mvcckit::internal::bytes_at, mvcckit::internal::check_count,
    mvcckit::internal::copy_out, mvcckit::internal::CSnapshot, mvcckit::internal::fail,
    mvcckit::internal::guarded, mvcckit::internal::open_part, mvcckit::internal::SizedRing,
    mvcckit::internal::status_of, mvcckit::internal::with;
using Bitmap = mvcckit::TransactionTable<>;
using Csns = mvcckit::CsnTable<>;
using Registry = mvcckit::SubscriberRegistry<SizedRing>;
using Flat32 = mvcckit::FlatSnapshot<std::uint32_t>;
using Flat64 = mvcckit::FlatSnapshot<std::uint64_t>;

static_assert(MVCCKIT_SHARED_ALIGNMENT == mvcckit::kSharedAlignment);
static_assert(Owner{MVCCKIT_NO_OWNER} == mvcckit::kNoOwner);

// NOLINTBEGIN(readability-identifier-naming): C knows these names.

struct mvcckit_standing_pin : Bitmap::StandingPin {};
struct mvcckit_read_pin : Bitmap::ReadPin {};

struct mvcckit_ring {
  std::shared_ptr<SizedRing> ring;
  std::shared_ptr<Registry> registry;
};

struct mvcckit_subscriber {
  std::shared_ptr<const SizedRing> ring;
  Registry::Member member;
};

// NOLINTEND(readability-identifier-naming)

namespace {

// For a call without a status. A misuse handler that throws ends the process here.
auto unguarded(auto action) noexcept { return action(); }

auto ask(const mvcckit_snapshot* snapshot, auto action) {
  return with(CSnapshot::of(snapshot).handle, [&](auto& handle) { return action(*handle); });
}

const Flat32& view_of(const mvcckit_flat32* flat) noexcept { return Flat32::at(flat); }
const Flat64& view_of(const mvcckit_flat64* flat) noexcept { return Flat64::at(flat); }

template <class Xid>
mvcckit_status create_flat(void* flat, std::size_t bytes, Xid xmin, Xid xmax, const Xid* xids,
                           std::size_t xid_count, const Xid* subxids, std::size_t subxid_count) {
  return guarded([&] {
    mvcckit::FlatSnapshot<Xid>::create(bytes_at(flat, bytes), xmin, xmax, array_at(xids, xid_count),
                                       array_at(subxids, subxid_count));
  });
}

template <class Xid>
void ask_each(const auto& snapshot, const Xid* xids, std::size_t count,
              std::uint64_t* mask) noexcept {
  snapshot.had_finished(array_at(xids, count), {mask, (count + 63) / 64});
}

mvcckit_verdict ask_between(const auto& snapshot, auto least, auto greatest) {
  using mvcckit::Verdict;
  static_assert(Verdict{MVCCKIT_NONE_FINISHED} == Verdict::kNone &&
                Verdict{MVCCKIT_ALL_FINISHED} == Verdict::kAll);
  if (mvcckit::xid_precedes(greatest, least)) return MVCCKIT_ASK_EACH;
  return static_cast<mvcckit_verdict>(snapshot.had_finished_between(least, greatest));
}

template <class Xid>
bool repin(const std::uint64_t* completions, std::uint64_t then, Xid* pin, Xid xmin) {
  return mvcckit::internal::repin(std::atomic_ref(*const_cast<std::uint64_t*>(completions)), then,
                                  std::atomic_ref(*pin), xmin);
}

// Calls action(std::type_identity<Table>, options) for the table that `given` asks for.
mvcckit_status with_options(const mvcckit_table_options* given, auto action) {
  return guarded([&] {
    const mvcckit_table_options from = given != nullptr ? *given : mvcckit_table_options{};
    mvcckit::TableOptions options;
    if (from.max_readers != 0) options.max_readers = from.max_readers;
    if (from.max_running != 0) options.max_running = from.max_running;
    if (from.first_xid != 0) options.first_xid = from.first_xid;
    if (from.last_csn != nullptr) options.last_csn = mvcckit::Csn{*from.last_csn};
    mvcckit::internal::check_range("mvcckit_table_options", "in_doubt_count", from.in_doubt_count,
                                   0, 1 << 22);
    options.in_doubt.assign(from.in_doubt, from.in_doubt + from.in_doubt_count);
    return from.with_csns ? action(std::type_identity<Csns>(), options)
                          : action(std::type_identity<Bitmap>(), options);
  });
}

mvcckit_status open_table(bool is_new, void* memory, std::size_t bytes,
                          const mvcckit_table_options* given, mvcckit_table** table) {
  return with_options(given, [&]<class Table>(std::type_identity<Table>, const auto& options) {
    auto opened = std::make_unique<mvcckit_table>();  // Before the memory is written.
    auto view = open_part<Table>(is_new, bytes_at(memory, bytes), options);
    if (!view) return fail(view.error());
    opened->view = *std::move(view);
    *table = opened.release();
    return MVCCKIT_OK;
  });
}

mvcckit_status give_xid(const auto& begun, std::uint64_t* xid) {
  if (!begun) return fail(begun.error());
  *xid = *begun;
  return MVCCKIT_OK;
}

mvcckit_status no_slot() { return fail(MVCCKIT_FULL, "the table has max_readers readers"); }

mvcckit_status open_reader(mvcckit_table* table, std::uint64_t owner, ReaderKind kind,
                           mvcckit_reader** reader) {
  return guarded([&] {
    return table->with([&](auto& view) {
      auto opened = view.core().open_reader(Owner{owner}, kind);
      if (!opened) return no_slot();
      *reader = new mvcckit_reader{kind, *table, *std::move(opened)};
      return MVCCKIT_OK;
    });
  });
}

// Calls action(core, reader) with the C++ reader, and the core of its table.
[[gnu::always_inline]] inline auto with_core(mvcckit_reader* reader, auto action) {
  return with(reader->reader, [&]<class Reader>(Reader& plain) {
    constexpr std::size_t kIndex = std::is_same_v<Reader, Csns::Reader> ? 1 : 0;
    return action((*std::get_if<kIndex>(&reader->table.view))->core(), plain);
  });
}

// The same with a snapshot's handle. It is a misuse if that has been released.
auto with_handle(const mvcckit_snapshot* snapshot, auto action) {
  const CSnapshot& held = CSnapshot::of(snapshot);
  if (held.reader == nullptr) mvcckit::internal::misuse("the snapshot has been released");
  return with_core(held.reader, [&](auto& core, auto& plain) {
    return action(core, std::get<decltype(plain.snapshot())>(held.handle));
  });
}

void add_spare(mvcckit_reader* reader) {
  CSnapshot& added = reader->snapshots.emplace_back();
  with(reader->reader, [&](auto& plain) { added.handle = decltype(plain.snapshot())(); });
  added.next_spare = std::exchange(reader->spare, &added);
}

// What a reader's type does in C++ before each snapshot.
[[gnu::noinline]] void get_ready(mvcckit_reader* reader, bool is_for_own_data) {
  if (is_for_own_data != (reader->kind == ReaderKind::kBackground)) {
    mvcckit::internal::misuse(
        "mvcckit_reader_snapshot_for_own_data is the only call that gives a background reader a "
        "snapshot, and is for no other reader");
  }
  if (reader->spare == nullptr) add_spare(reader);
  with_core(reader, [](auto& core, auto& plain) { core.revive(plain); });
}

template <class Handle>
[[gnu::always_inline]] inline void hand_out(const auto& core, mvcckit_reader* reader, Handle handle,
                                            mvcckit_snapshot** snapshot) {
  CSnapshot& taken = *std::exchange(reader->spare, reader->spare->next_spare);
  const auto& held = core.new_snapshot_in(handle);
  taken.xmin = held.xmin();
  taken.xmax = held.xmax();
  taken.reader = reader;
  std::construct_at(std::get_if<Handle>(&taken.handle), std::move(handle));  // It was empty.
  *snapshot = &taken;
}

mvcckit_status take(mvcckit_reader* reader, bool is_for_own_data, mvcckit_snapshot** snapshot) {
  return guarded([&] {
    if (is_for_own_data || reader->kind != ReaderKind::kReader || reader->spare == nullptr)
      get_ready(reader, is_for_own_data);
    with_core(reader,
              [&](auto& core, auto& plain) { hand_out(core, reader, plain.snapshot(), snapshot); });
  });
}

mvcckit_status give_pin(mvcckit::Result<Bitmap::StandingPin> opened, mvcckit_standing_pin** pin) {
  if (!opened) return fail(opened.error());
  *pin = new mvcckit_standing_pin{*std::move(opened)};
  return MVCCKIT_OK;
}

// The registry lies after the ring.
struct RingOptions {
  explicit RingOptions(const mvcckit_ring_options& given)
      : ring{given.message_size, given.capacity != 0 ? given.capacity : 4096},
        subscribers(given.max_subscribers != 0 ? given.max_subscribers : 128) {
    mvcckit::internal::check_range("a ring", "max_subscribers", subscribers, 1,
                                   mvcckit::internal::kMaxSlots);
    ring_bytes = mvcckit::shared_bytes<SizedRing>(ring);
    bytes = ring_bytes + mvcckit::shared_bytes<Registry>(subscribers);
  }

  SizedRing::Options ring;
  std::size_t subscribers;
  std::size_t ring_bytes = 0;
  std::size_t bytes = 0;  // Of both.
};

mvcckit_status open_ring(bool is_new, void* memory, std::size_t bytes,
                         const mvcckit_ring_options* given, mvcckit_ring** ring) {
  return guarded([&] {
    const RingOptions options(*given);
    const std::span<std::byte> all = bytes_at(memory, bytes);
    if (is_new && bytes < options.bytes)
      return fail(mvcckit::internal::too_small(bytes, options.bytes));
    if (is_new && !mvcckit::internal::back(all.first(options.bytes))) {
      return fail(mvcckit::internal::cannot_back(options.bytes));
    }
    // Whatever allocates comes before the ring is written.
    using Placer = mvcckit::internal::Placer<Registry>;
    Placer::Allocations allocations(options.subscribers);
    auto opened = std::make_unique<mvcckit_ring>();

    auto view = open_part<SizedRing>(is_new, all, options.ring);
    if (!view) return fail(view.error());
    const std::span<std::byte> rest = all.subspan(options.ring_bytes);
    auto registry =
        is_new ? Placer::create_with(allocations, rest.first(options.bytes - options.ring_bytes),
                                     options.subscribers)
               : Placer::attach(rest, options.subscribers);
    if (!registry) return fail(registry.error());
    *opened = {*std::move(view), *std::move(registry)};
    *ring = opened.release();
    return MVCCKIT_OK;
  });
}

}  // namespace

const char* mvcckit_message() { return mvcckit::internal::last_message.data(); }

uint64_t mvcckit_widen_xid(uint32_t xid, uint64_t recent) {
  return mvcckit::widen_xid(xid, recent);
}

size_t mvcckit_flat32_bytes_for(size_t xids) { return Flat32::bytes_for(xids); }
size_t mvcckit_flat64_bytes_for(size_t xids) { return Flat64::bytes_for(xids); }

mvcckit_status mvcckit_flat32_create(mvcckit_flat32* flat, size_t bytes, uint32_t xmin,
                                     uint32_t xmax, const uint32_t* xids, size_t xid_count,
                                     const uint32_t* subxids, size_t subxid_count) {
  return create_flat(flat, bytes, xmin, xmax, xids, xid_count, subxids, subxid_count);
}

mvcckit_status mvcckit_flat64_create(mvcckit_flat64* flat, size_t bytes, uint64_t xmin,
                                     uint64_t xmax, const uint64_t* xids, size_t xid_count,
                                     const uint64_t* subxids, size_t subxid_count) {
  return create_flat(flat, bytes, xmin, xmax, xids, xid_count, subxids, subxid_count);
}

size_t mvcckit_flat32_size(const mvcckit_flat32* flat) { return view_of(flat).bytes().size(); }
size_t mvcckit_flat64_size(const mvcckit_flat64* flat) { return view_of(flat).bytes().size(); }

bool mvcckit_flat32_had_finished(const mvcckit_flat32* flat, uint32_t xid) {
  return view_of(flat).had_finished(xid);
}

bool mvcckit_flat64_had_finished(const mvcckit_flat64* flat, uint64_t xid) {
  return view_of(flat).had_finished(xid);
}

void mvcckit_flat32_had_finished_each(const mvcckit_flat32* flat, const uint32_t* xids,
                                      size_t count, uint64_t* mask) {
  ask_each(view_of(flat), xids, count, mask);
}

void mvcckit_flat64_had_finished_each(const mvcckit_flat64* flat, const uint64_t* xids,
                                      size_t count, uint64_t* mask) {
  ask_each(view_of(flat), xids, count, mask);
}

mvcckit_verdict mvcckit_flat32_had_finished_between(const mvcckit_flat32* flat, uint32_t least,
                                                    uint32_t greatest) {
  return ask_between(view_of(flat), least, greatest);
}

mvcckit_verdict mvcckit_flat64_had_finished_between(const mvcckit_flat64* flat, uint64_t least,
                                                    uint64_t greatest) {
  return ask_between(view_of(flat), least, greatest);
}

bool mvcckit_repin32(const uint64_t* completions, uint64_t then, uint32_t* pin, uint32_t xmin) {
  return repin(completions, then, pin, xmin);
}

bool mvcckit_repin64(const uint64_t* completions, uint64_t then, uint64_t* pin, uint64_t xmin) {
  return repin(completions, then, pin, xmin);
}

mvcckit_status mvcckit_table_bytes(const mvcckit_table_options* options, size_t* bytes) {
  return with_options(options, [&]<class Table>(std::type_identity<Table>, const auto& filled) {
    *bytes = mvcckit::shared_bytes<Table>(filled);
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_table_create(void* memory, size_t bytes,
                                    const mvcckit_table_options* options, mvcckit_table** table) {
  return open_table(/*is_new=*/true, memory, bytes, options, table);
}

mvcckit_status mvcckit_table_attach(void* memory, size_t bytes,
                                    const mvcckit_table_options* options, mvcckit_table** table) {
  return open_table(/*is_new=*/false, memory, bytes, options, table);
}

void mvcckit_table_close(mvcckit_table* table) { delete table; }

mvcckit_status mvcckit_table_begin(mvcckit_table* table, uint64_t owner, uint64_t* xid) {
  return guarded([&] {
    return table->with([&](auto& view) { return give_xid(view.begin(Owner{owner}), xid); });
  });
}

mvcckit_status mvcckit_table_begin_background(mvcckit_table* table, uint64_t owner, uint64_t* xid) {
  return guarded([&] {
    return table->with(
        [&](auto& view) { return give_xid(view.begin_background(Owner{owner}), xid); });
  });
}

mvcckit_status mvcckit_table_finish(mvcckit_table* table, const uint64_t* xids, size_t count,
                                    uint64_t* csn) {
  return guarded([&] {
    mvcckit::Csn stamp = mvcckit::kNoCsn;
    if (const auto* const csns = std::get_if<1>(&table->view)) {
      stamp = (*csns)->finish(array_at(xids, count));
    } else {
      std::get<0>(table->view)->finish(array_at(xids, count));
    }
    if (csn != nullptr) *csn = static_cast<uint64_t>(stamp);
    return MVCCKIT_OK;
  });
}

bool mvcckit_table_is_running(const mvcckit_table* table, uint64_t xid) {
  return unguarded([&] { return table->with([&](auto& view) { return view.is_running(xid); }); });
}

uint64_t mvcckit_table_next_xid(const mvcckit_table* table) {
  return table->with([](auto& view) { return view.next_xid(); });
}

bool mvcckit_table_oldest_running(const mvcckit_table* table, uint64_t* xid) {
  const auto oldest = table->with([](auto& view) { return mvcckit::oldest_running(view); });
  if (oldest) *xid = *oldest;
  return oldest.has_value();
}

uint64_t mvcckit_table_csn_of(const mvcckit_table* table, uint64_t xid) {
  const auto* const csns = std::get_if<1>(&table->view);
  return csns != nullptr ? static_cast<uint64_t>((*csns)->csn_of(xid)) : 0;
}

mvcckit_status mvcckit_table_reclaim(mvcckit_table* table, uint64_t dead) {
  return guarded([&] { table->with([&](auto& view) { return view.reclaim(Owner{dead}); }); });
}

mvcckit_status mvcckit_table_xids_left_by(mvcckit_table* table, uint64_t dead, uint64_t* xids,
                                          size_t room, size_t* count) {
  return guarded([&] {
    check_count(room, sizeof *xids);
    const auto left = table->with([&](auto& view) { return view.xids_left_by(Owner{dead}); });
    return copy_out("xids", left, xids, room, count);
  });
}

mvcckit_status mvcckit_reader_open(mvcckit_table* table, uint64_t owner, mvcckit_reader** reader) {
  return open_reader(table, owner, ReaderKind::kReader, reader);
}

mvcckit_status mvcckit_reader_open_expirable(mvcckit_table* table, uint64_t owner,
                                             mvcckit_reader** reader) {
  return open_reader(table, owner, ReaderKind::kExpirable, reader);
}

mvcckit_status mvcckit_reader_open_background(mvcckit_table* table, uint64_t owner,
                                              mvcckit_reader** reader) {
  return open_reader(table, owner, ReaderKind::kBackground, reader);
}

uint64_t mvcckit_reader_id(mvcckit_reader* reader) {
  return uint64_t(with_core(reader, [](auto& core, auto& plain) { return core.id_of(plain); }));
}

mvcckit_status mvcckit_reader_reserve(mvcckit_reader* reader, size_t snapshots) {
  return guarded([&] {
    with(reader->reader, [&](auto& plain) { plain.reserve(snapshots); });
    while (reader->snapshots.size() < snapshots) add_spare(reader);
  });
}

void mvcckit_reader_close(mvcckit_reader* reader) { delete reader; }

mvcckit_status mvcckit_reader_snapshot(mvcckit_reader* reader, mvcckit_snapshot** snapshot) {
  return take(reader, /*is_for_own_data=*/false, snapshot);
}

mvcckit_status mvcckit_reader_snapshot_for_own_data(mvcckit_reader* reader,
                                                    mvcckit_snapshot** snapshot) {
  return take(reader, /*is_for_own_data=*/true, snapshot);
}

mvcckit_status mvcckit_reader_import(mvcckit_reader* reader, const char* text,
                                     mvcckit_snapshot** snapshot) {
  return guarded([&] {
    get_ready(reader, /*is_for_own_data=*/false);
    return with_core(reader, [&](auto& core, auto& plain) {
      auto handle = mvcckit::internal::adopt_export<decltype(plain.snapshot())>(core, plain, text);
      if (!handle) return fail(handle.error());
      hand_out(core, reader, *std::move(handle), snapshot);
      return MVCCKIT_OK;
    });
  });
}

void mvcckit_reader_release_all(mvcckit_reader* reader) {
  for (CSnapshot& snapshot : reader->snapshots) mvcckit_snapshot_release(&snapshot);
}

void mvcckit_snapshot_release(mvcckit_snapshot* snapshot) {
  auto* const held = static_cast<CSnapshot*>(snapshot);
  if (held == nullptr || held->reader == nullptr) return;
  *snapshot = {};
  held->next_spare = std::exchange(std::exchange(held->reader, nullptr)->spare, held);
  with(held->handle, [](auto& handle) { handle.reset(); });
}

bool mvcckit_internal_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid) {
  return unguarded(
      [&] { return ask(snapshot, [&](auto& held) { return held.had_finished(xid); }); });
}

void mvcckit_snapshot_had_finished_each(const mvcckit_snapshot* snapshot, const uint64_t* xids,
                                        size_t count, uint64_t* mask) {
  unguarded([&] { ask(snapshot, [&](auto& held) { ask_each(held, xids, count, mask); }); });
}

mvcckit_verdict mvcckit_snapshot_had_finished_between(const mvcckit_snapshot* snapshot,
                                                      uint64_t least, uint64_t greatest) {
  return unguarded([&] {
    return ask(snapshot, [&](auto& held) { return ask_between(held, least, greatest); });
  });
}

mvcckit_status mvcckit_snapshot_csn(const mvcckit_snapshot* snapshot, uint64_t* csn) {
  return guarded([&] {
    const auto* const handle = std::get_if<1>(&CSnapshot::of(snapshot).handle);
    if (handle == nullptr) return fail(MVCCKIT_MISUSE, "the table was created without CSNs");
    static_cast<void>((*handle)->includes(mvcckit::kNoCsn));  // Checks that stamps can be trusted.
    *csn = static_cast<uint64_t>((*handle)->csn());
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_snapshot_running(const mvcckit_snapshot* snapshot, uint64_t* xids,
                                        size_t room, size_t* count) {
  return guarded([&] {
    return copy_out("xids", ask(snapshot, [](auto& held) { return held.running(); }), xids, room,
                    count);
  });
}

mvcckit_status mvcckit_snapshot_copy(const mvcckit_snapshot* snapshot, mvcckit_flat64* flat,
                                     size_t room, size_t* bytes) {
  return guarded([&] {
    const std::span<std::byte> memory = bytes_at(flat, room);
    const auto running = ask(snapshot, [](auto& held) { return held.running(); });
    *bytes = Flat64::bytes_for(running.size());
    if (room < *bytes) return fail(MVCCKIT_TOO_SMALL, "there are more bytes than fit");
    Flat64::create(memory, snapshot->xmin, snapshot->xmax, running);
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_snapshot_export(const mvcckit_snapshot* snapshot, char* text, size_t room,
                                       size_t* bytes) {
  return guarded([&] {
    const std::string exported = with_handle(snapshot, [](auto& core, auto& handle) {
      return mvcckit::internal::write_export(core, handle);
    });
    return copy_out("bytes", std::span(exported.c_str(), exported.size() + 1), text, room, bytes);
  });
}

mvcckit_status mvcckit_snapshot_check(const mvcckit_snapshot* snapshot) {
  return guarded([&] {
    return with_handle(snapshot, [](auto& core, auto& handle) { return core.is_expired(handle); })
               ? fail(MVCCKIT_EXPIRED, "snapshot too old: its reader was expired")
               : MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_table_advance_horizon(mvcckit_table* table, uint64_t* horizon) {
  return guarded(
      [&] { *horizon = table->with([](auto& view) { return view.advance_horizon(); }); });
}

mvcckit_status mvcckit_table_advance_horizons(mvcckit_table* table, mvcckit_horizons* horizons) {
  return guarded([&] {
    const mvcckit::Horizons both = table->with([](auto& view) { return view.advance_horizons(); });
    *horizons = {both.full, both.main, both.oldest_running};
  });
}

mvcckit_status mvcckit_table_pin_at(mvcckit_table* table, uint64_t xid, uint64_t owner,
                                    mvcckit_standing_pin** pin) {
  return guarded([&] {
    return give_pin(table->with([&](auto& view) { return view.pin_at(xid, Owner{owner}); }), pin);
  });
}

mvcckit_status mvcckit_table_pin_now(mvcckit_table* table, uint64_t owner,
                                     mvcckit_standing_pin** pin) {
  return guarded([&] {
    return give_pin(table->with([&](auto& view) { return view.pin_now(Owner{owner}); }), pin);
  });
}

mvcckit_status mvcckit_standing_pin_move_to(mvcckit_standing_pin* pin, uint64_t xid) {
  return guarded([&] { return status_of(pin->move_to(xid)); });
}

void mvcckit_standing_pin_close(mvcckit_standing_pin* pin) { delete pin; }

mvcckit_status mvcckit_read_pin_open(mvcckit_table* table, uint64_t owner, mvcckit_read_pin** pin) {
  return guarded([&] {
    auto opened = table->with([&](auto& view) { return view.open_read_pin(Owner{owner}); });
    if (!opened) return no_slot();
    *pin = new mvcckit_read_pin{*std::move(opened)};
    return MVCCKIT_OK;
  });
}

void mvcckit_read_pin_hold(mvcckit_read_pin* pin) {
  unguarded([&] { pin->hold(); });
}

void mvcckit_read_pin_release(mvcckit_read_pin* pin) {
  unguarded([&] { pin->release(); });
}

void mvcckit_read_pin_close(mvcckit_read_pin* pin) { delete pin; }

mvcckit_status mvcckit_census_open(mvcckit_census** census) {
  return guarded([&] { *census = new mvcckit_census; });
}

void mvcckit_census_close(mvcckit_census* census) { delete census; }

mvcckit_status mvcckit_census_take(mvcckit_census* census, mvcckit_table* table) {
  return guarded([&] { table->with([&](auto& view) { census->take(view, mvcckit::kNoSsi); }); });
}

void mvcckit_census_decide(const mvcckit_census* census, const mvcckit_row_version* versions,
                           size_t count, bool* stays) {
  const auto describe = [](const mvcckit_row_version& version) {
    return mvcckit::RowVersion{version.xid, version.is_delete, version.is_aborted};
  };
  const auto settle = [=](const mvcckit_row_version& version, bool it_stays) {
    stays[&version - versions] = it_stays;
  };
  unguarded([&] { census->decide(array_at(versions, count), describe, settle); });
}

uint64_t mvcckit_census_horizon(const mvcckit_census* census) { return census->horizon(); }

mvcckit_status mvcckit_table_readers(const mvcckit_table* table, mvcckit_reader_state* readers,
                                     size_t room, size_t* count) {
  return guarded([&] {
    const auto state = table->with([](auto& view) { return mvcckit::state_of(view); });
    std::vector<mvcckit_reader_state> found;
    found.reserve(state.readers.size());
    for (const mvcckit::ReaderState& one : state.readers) {
      found.push_back({uint64_t(one.id), uint64_t(one.owner.value_or(mvcckit::kNoOwner)), one.age,
                       one.kind == ReaderKind::kExpirable});
    }
    return copy_out("readers", found, readers, room, count);
  });
}

bool mvcckit_table_expire(mvcckit_table* table, uint64_t id) {
  return table->with([&](auto& view) { return view.expire(mvcckit::ReaderId{id}); });
}

mvcckit_status mvcckit_ring_bytes(const mvcckit_ring_options* options, size_t* bytes) {
  return guarded([&] { *bytes = RingOptions(*options).bytes; });
}

mvcckit_status mvcckit_ring_create(void* memory, size_t bytes, const mvcckit_ring_options* options,
                                   mvcckit_ring** ring) {
  return open_ring(/*is_new=*/true, memory, bytes, options, ring);
}

mvcckit_status mvcckit_ring_attach(void* memory, size_t bytes, const mvcckit_ring_options* options,
                                   mvcckit_ring** ring) {
  return open_ring(/*is_new=*/false, memory, bytes, options, ring);
}

void mvcckit_ring_close(mvcckit_ring* ring) { delete ring; }

uint64_t mvcckit_ring_publish(mvcckit_ring* ring, const void* messages, size_t count) {
  return ring->ring->publish(static_cast<const std::byte*>(messages), count);
}

void mvcckit_ring_reset_subscribers(mvcckit_ring* ring) { ring->ring->reset_subscribers(); }

bool mvcckit_ring_wake_laggard(mvcckit_ring* ring, uint64_t threshold, uint64_t* owner) {
  const std::optional<Owner> laggard = ring->registry->wake_laggard(*ring->ring, threshold);
  if (laggard) *owner = static_cast<uint64_t>(*laggard);
  return laggard.has_value();
}

mvcckit_status mvcckit_ring_reclaim(mvcckit_ring* ring, uint64_t dead) {
  return guarded([&] { ring->registry->reclaim(Owner{dead}); });
}

mvcckit_status mvcckit_subscriber_open(mvcckit_ring* ring, uint64_t owner,
                                       mvcckit_subscriber** subscriber) {
  return guarded([&] {
    auto member = ring->registry->join(*ring->ring, Owner{owner});
    if (!member) return fail(MVCCKIT_FULL, "the ring has max_subscribers subscribers");
    *subscriber = new mvcckit_subscriber{ring->ring, *std::move(member)};
    return MVCCKIT_OK;
  });
}

void mvcckit_subscriber_close(mvcckit_subscriber* subscriber) { delete subscriber; }

mvcckit_status mvcckit_subscriber_poll(mvcckit_subscriber* subscriber, void* messages, size_t room,
                                       size_t* count) {
  if (subscriber->member.lag() == 0) {  // Nearly every call.
    *count = 0;
    return MVCCKIT_OK;
  }
  return guarded([=] {
    const std::size_t size = subscriber->ring->message_size();
    check_count(room, size);
    const mvcckit::PollResult result = subscriber->member.poll(bytes_at(messages, room * size));
    if (result.reset) return fail(MVCCKIT_RESET, "the subscriber has lost messages");
    *count = result.count;
    return MVCCKIT_OK;
  });
}

uint64_t mvcckit_subscriber_position(const mvcckit_subscriber* subscriber) {
  return subscriber->member.position();
}

mvcckit_status mvcckit_subscriber_wait(mvcckit_subscriber* subscriber, double seconds,
                                       bool* woken) {
  return guarded([&] {
    *woken = subscriber->member.wait_until_woken(std::chrono::duration<double>(seconds));
  });
}
