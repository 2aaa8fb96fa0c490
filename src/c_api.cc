// The C interface. mvcckit/c_api.h has the contracts. This file needs C++20 and exceptions.

#include "mvcckit/c_api.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "mvcckit/csn_table.h"
#include "mvcckit/flat_snapshot.h"
#include "mvcckit/internal/c_api/repin.h"
#include "mvcckit/internal/c_api/sized_ring.h"
#include "mvcckit/internal/c_api/status.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/transaction_table.h"

using mvcckit::Owner;
using mvcckit::internal::fail;
using mvcckit::internal::guarded;
using mvcckit::internal::SizedRing;
using Bitmap = mvcckit::TransactionTable<>;
using Csns = mvcckit::CsnTable<>;
using Registry = mvcckit::SubscriberRegistry<SizedRing>;
using Flat32 = mvcckit::FlatSnapshot<std::uint32_t>;
using Flat64 = mvcckit::FlatSnapshot<std::uint64_t>;

static_assert(MVCCKIT_SHARED_ALIGNMENT == mvcckit::kSharedAlignment);
static_assert(Owner{MVCCKIT_NO_OWNER} == mvcckit::kNoOwner);

// NOLINTBEGIN(readability-identifier-naming): C knows these names.

struct mvcckit_table {
  std::variant<std::shared_ptr<Bitmap>, std::shared_ptr<Csns>> view;
};

struct mvcckit_snapshot {
  std::variant<Bitmap::PinnedSnapshot, Csns::PinnedSnapshot> handle;
  mvcckit_reader* reader = nullptr;  // Null while it is spare.
  mvcckit_snapshot* next_spare = nullptr;
};

struct mvcckit_reader {
  std::variant<Bitmap::Reader, Csns::Reader> reader;
  std::deque<mvcckit_snapshot> snapshots = {};  // After the reader, so that they go first.
  mvcckit_snapshot* spare = nullptr;
};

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

// Calls `action` with whichever table or snapshot the variant points to.
auto with(const auto& variant, auto action) {
  return variant.index() == 0 ? action(**std::get_if<0>(&variant))
                              : action(**std::get_if<1>(&variant));
}

// For a call without a status. A misuse handler that throws ends the process here.
auto ask(const auto& variant, auto action) noexcept { return with(variant, action); }

const Flat32& view_of(const mvcckit_flat32* flat) noexcept { return Flat32::at(flat); }
const Flat64& view_of(const mvcckit_flat64* flat) noexcept { return Flat64::at(flat); }

// Refuses a count that no array of such elements can have, such as a negative one.
void check_count(std::size_t count, std::size_t element_size) {
  mvcckit::internal::check_range("an array", "the length", count, 0, PTRDIFF_MAX / element_size);
}

template <class T>
std::span<T> array_at(T* first, std::size_t count) {
  if (first == nullptr && count != 0) mvcckit::internal::misuse("the memory is null");
  check_count(count, sizeof(T));
  return {first, count};
}

std::span<std::byte> bytes_at(void* memory, std::size_t bytes) {
  return array_at(static_cast<std::byte*>(memory), bytes);
}

template <class Xid>
mvcckit_status create_flat(void* flat, std::size_t bytes, Xid xmin, Xid xmax, const Xid* xids,
                           std::size_t xid_count, const Xid* subxids, std::size_t subxid_count) {
  return guarded([&] {
    mvcckit::FlatSnapshot<Xid>::create(bytes_at(flat, bytes), xmin, xmax, array_at(xids, xid_count),
                                       array_at(subxids, subxid_count));
    return MVCCKIT_OK;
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

template <class Part>
auto open_part(bool is_new, std::span<std::byte> memory, const auto& options) {
  return is_new ? mvcckit::create_in<Part>(memory, options)
                : mvcckit::attach_to<Part>(memory, options);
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
    const auto begun = with(table->view, [&](auto& view) { return view.begin(Owner{owner}); });
    if (!begun) return fail(begun.error());
    *xid = *begun;
    return MVCCKIT_OK;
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
  return ask(table->view, [&](auto& view) { return view.is_running(xid); });
}

uint64_t mvcckit_table_next_xid(const mvcckit_table* table) {
  return with(table->view, [](auto& view) { return view.next_xid(); });
}

uint64_t mvcckit_table_csn_of(const mvcckit_table* table, uint64_t xid) {
  const auto* const csns = std::get_if<1>(&table->view);
  return csns != nullptr ? static_cast<uint64_t>((*csns)->csn_of(xid)) : 0;
}

mvcckit_status mvcckit_table_advance_horizon(mvcckit_table* table, uint64_t* horizon) {
  return guarded([&] {
    *horizon = with(table->view, [](auto& view) { return view.advance_horizon(); });
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_table_reclaim(mvcckit_table* table, uint64_t dead) {
  return guarded([&] {
    with(table->view, [&](auto& view) { return view.reclaim(Owner{dead}); });
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_table_xids_left_by(mvcckit_table* table, uint64_t dead, uint64_t* xids,
                                          size_t room, size_t* count) {
  return guarded([&] {
    check_count(room, sizeof *xids);
    const auto left = with(table->view, [&](auto& view) { return view.xids_left_by(Owner{dead}); });
    *count = left.size();
    if (left.size() > room) return fail(MVCCKIT_TOO_SMALL, "the owner left more xids than fit");
    std::ranges::copy(left, xids);
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_reader_open(mvcckit_table* table, uint64_t owner, mvcckit_reader** reader) {
  return guarded([&] {
    return with(table->view, [&](auto& view) {
      auto opened = view.open_reader(Owner{owner});
      if (!opened) return fail(MVCCKIT_FULL, "the table has max_readers readers");
      *reader = new mvcckit_reader{*std::move(opened)};
      return MVCCKIT_OK;
    });
  });
}

void mvcckit_reader_close(mvcckit_reader* reader) { delete reader; }

mvcckit_status mvcckit_reader_snapshot(mvcckit_reader* reader, mvcckit_snapshot** snapshot) {
  return guarded([&] {
    if (reader->spare == nullptr) reader->spare = &reader->snapshots.emplace_back();
    mvcckit_snapshot& taken = *reader->spare;
    std::visit([&](auto& source) { taken.handle = source.snapshot(); }, reader->reader);
    taken.reader = reader;
    reader->spare = taken.next_spare;
    *snapshot = &taken;
    return MVCCKIT_OK;
  });
}

void mvcckit_reader_release_all(mvcckit_reader* reader) {
  for (mvcckit_snapshot& snapshot : reader->snapshots) mvcckit_snapshot_release(&snapshot);
}

void mvcckit_snapshot_release(mvcckit_snapshot* snapshot) {
  if (snapshot == nullptr || snapshot->reader == nullptr) return;
  std::visit([](auto& handle) { handle.reset(); }, snapshot->handle);
  snapshot->next_spare = std::exchange(std::exchange(snapshot->reader, nullptr)->spare, snapshot);
}

uint64_t mvcckit_snapshot_xmin(const mvcckit_snapshot* snapshot) {
  return ask(snapshot->handle, [](auto& held) { return held.xmin(); });
}

uint64_t mvcckit_snapshot_xmax(const mvcckit_snapshot* snapshot) {
  return ask(snapshot->handle, [](auto& held) { return held.xmax(); });
}

bool mvcckit_snapshot_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid) {
  return ask(snapshot->handle, [&](auto& held) { return held.had_finished(xid); });
}

void mvcckit_snapshot_had_finished_each(const mvcckit_snapshot* snapshot, const uint64_t* xids,
                                        size_t count, uint64_t* mask) {
  ask(snapshot->handle, [&](auto& held) { ask_each(held, xids, count, mask); });
}

mvcckit_verdict mvcckit_snapshot_had_finished_between(const mvcckit_snapshot* snapshot,
                                                      uint64_t least, uint64_t greatest) {
  return ask(snapshot->handle, [&](auto& held) { return ask_between(held, least, greatest); });
}

mvcckit_status mvcckit_snapshot_csn(const mvcckit_snapshot* snapshot, uint64_t* csn) {
  return guarded([&] {
    const auto* const handle = std::get_if<1>(&snapshot->handle);
    if (handle == nullptr) return fail(MVCCKIT_MISUSE, "the table was created without CSNs");
    static_cast<void>((*handle)->includes(mvcckit::kNoCsn));  // Checks that stamps can be trusted.
    *csn = static_cast<uint64_t>((*handle)->csn());
    return MVCCKIT_OK;
  });
}

mvcckit_status mvcckit_ring_bytes(const mvcckit_ring_options* options, size_t* bytes) {
  return guarded([&] {
    *bytes = RingOptions(*options).bytes;
    return MVCCKIT_OK;
  });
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
  return guarded([&] {
    ring->registry->reclaim(Owner{dead});
    return MVCCKIT_OK;
  });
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
    return MVCCKIT_OK;
  });
}
