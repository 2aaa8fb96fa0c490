// mvcckit for engines in C11: flat snapshots, their reuse, transaction tables and the invalidation
// ring. Compile src/c_api.cc as C++20 and link it, or depend on its Bazel or CMake target.
//
// A call that can fail returns a status. It writes its results through its last parameters, and
// only if the status is MVCCKIT_OK. Any call that returns a status and allocates may fail with
// MVCCKIT_NO_MEMORY. No call throws, and none calls back into the engine, so `longjmp` never passes
// through the library. A pointer may be null only where its comment says so, or if it points to an
// array whose count is zero.
//
// A count or size that no array can have, such as a negative number, is refused before anything is
// read or written for it: the call fails with MVCCKIT_MISUSE, or aborts the process if it returns
// no status. `mvcckit_ring_publish` and the `bytes_for` functions accept any count.
//
// An xid is a number that names one writing transaction. It has finished once the transaction has
// committed or aborted, so the engine must tell those outcomes apart itself. A snapshot is the set
// of xids that had finished at one instant. Every xid before its xmin had finished, and no xid from
// its xmax on had. Passing a `uint32_t` as a 64-bit xid does not compile in C; use
// `mvcckit_widen_xid`.
//
// The progress guarantees assume lock-free 64-bit atomics, and leave allocation aside.
// docs/guide/c.md is the guide.

#ifndef MVCCKIT_C_API_H_
#define MVCCKIT_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// Makes the compiler warn if a function's result is ignored.
#define MVCCKIT_CHECKED __attribute__((warn_unused_result))

// The outcome of a call. Later releases may add codes.
typedef enum mvcckit_status {
  MVCCKIT_OK,               // The call succeeded.
  MVCCKIT_MISALIGNED,       // The memory does not start on a multiple of MVCCKIT_SHARED_ALIGNMENT.
  MVCCKIT_TOO_SMALL,        // The memory, its file or an array is shorter than the call needs.
  MVCCKIT_NOT_CREATED,      // Nothing has been created in the memory, or not yet.
  MVCCKIT_WRONG_VERSION,    // The memory was created by a release with another layout.
  MVCCKIT_WRONG_PARAMETER,  // The memory holds another part or options, or another PID namespace.
  MVCCKIT_FULL,             // A capacity is used up.
  MVCCKIT_NO_MEMORY,        // An allocation failed, and nothing has changed.
  MVCCKIT_MISUSE,           // The call broke its contract, and nothing has changed.
  MVCCKIT_RESET,            // The subscriber has lost messages, and must drop its whole cache.
  MVCCKIT_BAD_RECORD,       // The options that say where a table starts are damaged.
} mvcckit_status;

// Returns a text that says why the calling thread's last failed call failed. The library owns the
// text, and the thread's next failure overwrites it. Wait-free.
const char* mvcckit_message(void);

// Returns the 64-bit xid nearest to `recent` whose low half is `xid`, or zero if that xid would be
// negative. `recent` is typically the table's next xid or a snapshot's xmax. Wait-free.
uint64_t mvcckit_widen_xid(uint32_t xid, uint64_t recent);

// A snapshot's answer for a whole range of xids, such as the xids on a page of rows.
typedef enum mvcckit_verdict {
  MVCCKIT_NONE_FINISHED,  // No xid in the range had finished.
  MVCCKIT_ALL_FINISHED,   // Every xid in the range had finished.
  MVCCKIT_ASK_EACH,       // The answers may differ, so ask about each xid.
} mvcckit_verdict;

// ---- Flat snapshots, for an engine that keeps its own table of transactions.
//
// A flat snapshot lies wholly in the caller's memory. It holds no pointer and needs no closing, and
// `memcpy` copies it. The memory must be aligned for a `uint64_t`, and a call on a misaligned copy
// aborts the process. Many threads may query a snapshot at once. Every function in this section is
// wait-free.

// A flat snapshot of 32-bit xids. Such xids wrap around, so any two that are compared must be less
// than 2^31 apart. No value is reserved: test for special xids, such as a frozen xid, first.
typedef struct mvcckit_flat32 mvcckit_flat32;

// Returns how many bytes a snapshot needs for `xids` running xids, subxids included. If no memory
// could be that large, the result is nearly SIZE_MAX.
size_t mvcckit_flat32_bytes_for(size_t xids);

// Writes a snapshot to `flat`, which points to `bytes` bytes of memory. In the snapshot, an xid had
// finished if it precedes `xmax` and is in neither `xids` nor `subxids`. Those arrays list the
// running transactions and subtransactions in any order, and need not outlive the call.
//
// Fails with MVCCKIT_MISUSE if `xmax` or a listed xid precedes `xmin`, or if the memory is null,
// misaligned or shorter than `mvcckit_flat32_bytes_for(xid_count + subxid_count)`.
MVCCKIT_CHECKED mvcckit_status mvcckit_flat32_create(mvcckit_flat32* flat, size_t bytes,
                                                     uint32_t xmin, uint32_t xmax,
                                                     const uint32_t* xids, size_t xid_count,
                                                     const uint32_t* subxids, size_t subxid_count);

// Returns how many bytes a copy of the snapshot needs, which is usually much less than
// `mvcckit_flat32_bytes_for`.
size_t mvcckit_flat32_size(const mvcckit_flat32* flat);

// Returns whether `xid` had committed or aborted when the snapshot was taken.
bool mvcckit_flat32_had_finished(const mvcckit_flat32* flat, uint32_t xid);

// Sets bit `i % 64` of `mask[i / 64]` to whether `xids[i]` had finished, for each `i` below
// `count`. `mask` must have `(count + 63) / 64` words. The last word's spare bits become zero.
void mvcckit_flat32_had_finished_each(const mvcckit_flat32* flat, const uint32_t* xids,
                                      size_t count, uint64_t* mask);

// Returns one answer for all xids from `least` to `greatest`, both included. It returns
// MVCCKIT_ASK_EACH if the answers differ, if it cannot tell cheaply, or if `greatest` precedes
// `least`.
mvcckit_verdict mvcckit_flat32_had_finished_between(const mvcckit_flat32* flat, uint32_t least,
                                                    uint32_t greatest);

// A flat snapshot of 64-bit xids, which never wrap around.
typedef struct mvcckit_flat64 mvcckit_flat64;

// Returns how many bytes a snapshot needs for `xids` running xids, subxids included.
size_t mvcckit_flat64_bytes_for(size_t xids);

// Writes a snapshot to `flat` as `mvcckit_flat32_create` does, and fails in the same ways. The
// memory must have `mvcckit_flat64_bytes_for(xid_count + subxid_count)` bytes.
MVCCKIT_CHECKED mvcckit_status mvcckit_flat64_create(mvcckit_flat64* flat, size_t bytes,
                                                     uint64_t xmin, uint64_t xmax,
                                                     const uint64_t* xids, size_t xid_count,
                                                     const uint64_t* subxids, size_t subxid_count);

// Returns how many bytes a copy of the snapshot needs.
size_t mvcckit_flat64_size(const mvcckit_flat64* flat);

// Returns whether `xid` had committed or aborted when the snapshot was taken.
bool mvcckit_flat64_had_finished(const mvcckit_flat64* flat, uint64_t xid);

// Sets a bit of `mask` for each xid that had finished, as `mvcckit_flat32_had_finished_each` does.
void mvcckit_flat64_had_finished_each(const mvcckit_flat64* flat, const uint64_t* xids,
                                      size_t count, uint64_t* mask);

// Returns one answer for a range of xids, as `mvcckit_flat32_had_finished_between` does.
mvcckit_verdict mvcckit_flat64_had_finished_between(const mvcckit_flat64* flat, uint64_t least,
                                                    uint64_t greatest);

// ---- Reuse of a snapshot without the engine's lock.
//
// These functions are for an engine that keeps its own table of transactions. The engine must:
//
// - Count its completions: add one to a counter in every critical section that ends an xid, even by
// an abort. Use a `memory_order_seq_cst` operation, or follow a plain increment with a full barrier
// before the lock is free.
//
// - Make a snapshot's xmax one past the highest finished xid, and list every running xid before it.
//
// - Give each connection a pin, which is the word in which it holds clean-up back. The pin is zero
// if it holds nothing back, and otherwise the xmin of a snapshot that the connection has taken.
//
// - Have its cleaner read the table's xmin first, and then the pins, with `memory_order_seq_cst`.
// The cleaner may briefly find a pin that it has passed already, and can then keep its last result.

// Returns whether a snapshot is still current, and if so pins it: `*pin` is then at or before the
// snapshot's `xmin`. After false, `*pin` is as it was, and the engine must take a new snapshot. An
// `xmin` of zero always gives false.
//
// `completions` points to the engine's counter, aligned to 8 bytes, and `then` is the counter's
// value when the snapshot was taken. To invalidate a snapshot, change the value that you stored
// with it. `pin` points to this connection's pin, which must be zero or no later than `xmin`.
// Wait-free.
MVCCKIT_CHECKED bool mvcckit_repin32(const uint64_t* completions, uint64_t then, uint32_t* pin,
                                     uint32_t xmin);

// Does the same as `mvcckit_repin32` for 64-bit xids. `pin` must be aligned to 8 bytes. Wait-free.
MVCCKIT_CHECKED bool mvcckit_repin64(const uint64_t* completions, uint64_t then, uint64_t* pin,
                                     uint64_t xmin);

// ---- Parts in the caller's memory, which processes may share.
//
// A part is a table or a ring. One process creates the part, and any other attaches to it, at any
// address. Each gets a view of the part, which is safe from many threads at once, and which a child
// of `fork` may use. The memory stays the caller's, and must stay mapped while any view, reader or
// subscriber uses it. It is no storage format, so create the part anew after a restart.
//
// A reader or subscriber belongs to one thread at a time, and to the process that opened it. It may
// outlive its view.

// A part's memory must start on a multiple of this many bytes. Every part's size is a multiple too,
// so parts can lie end to end.
#define MVCCKIT_SHARED_ALIGNMENT 128

// The owner of an xid, reader or subscriber that is never reclaimed. Any other owner is a lower
// number that the engine chooses, such as a process id, so that it can clean up after a dead
// process. One caller at a time may clean up after an owner, and must do so before that owner's
// number is used again.
#define MVCCKIT_NO_OWNER (UINT64_MAX - 1)

// ---- Tables of transactions.

// A view of a table, which hands out xids, knows which are running, and gives snapshots to readers.
// It is safe from many threads at once.
typedef struct mvcckit_table mvcckit_table;

// One connection's source of snapshots. One thread at a time may use the reader and release its
// snapshots.
typedef struct mvcckit_reader mvcckit_reader;

// A table's snapshot, whose answers never change. It is valid until it is released or its reader is
// closed. Many threads may query it at once.
typedef struct mvcckit_snapshot mvcckit_snapshot;

// A table's capacities, and where it starts. A field that is zero or null takes its default. The
// library keeps no pointer to the options or into them.
typedef struct mvcckit_table_options {
  // Whether each finish gets a commit sequence number (CSN), which gives its place in the commit
  // order. The engine may store the CSN on rows as a stamp. False by default. In C++ such a table
  // is a CsnTable, and any other a TransactionTable.
  bool with_csns;

  // The most readers that can be open at once. Up to 2^20, and 128 by default.
  size_t max_readers;

  // The most xids that can run at once, subxids included. Up to 2^22, and 2^17 by default.
  size_t max_running;

  // The first xid to hand out. Up to 2^63, and 1 by default. Earlier xids count as finished, unless
  // they are in `in_doubt`.
  uint64_t first_xid;

  // After a restart, the xids of prepared transactions, which run until they are finished. They
  // must be distinct and below `first_xid`, and may be in any order. None by default.
  const uint64_t* in_doubt;

  // The number of xids in `in_doubt`. Up to `max_running`.
  size_t in_doubt_count;

  // After a restart, points to the highest CSN on any row, which is at most 2^63. Every snapshot
  // includes that CSN, and every new CSN is above it; the table may skip xids from `first_xid` on
  // to ensure this. If `first_xid` is above 1, `mvcckit_snapshot_csn` needs this field.
  const uint64_t* last_csn;
} mvcckit_table_options;

// Sets `*bytes` to the size of the memory that a table needs. `options` may be null for the
// defaults. Fails with MVCCKIT_MISUSE if an option is invalid. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_bytes(const mvcckit_table_options* options,
                                                   size_t* bytes);

// Creates a table in the `bytes` bytes at `memory`, and sets `*table` to a view of it. It
// overwrites the memory, which nobody may be using. `options` may be null for the defaults. Fails
// with MVCCKIT_MISALIGNED or MVCCKIT_TOO_SMALL, with MVCCKIT_MISUSE if a capacity is invalid, with
// MVCCKIT_BAD_RECORD if the options that say where to start are, and with MVCCKIT_FULL if more than
// `max_running` xids are in doubt. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_create(void* memory, size_t bytes,
                                                    const mvcckit_table_options* options,
                                                    mvcckit_table** table);

// Sets `*table` to a view of the table that has been created in `memory`, and writes nothing there.
// `options` may be null for the defaults. Fails as `mvcckit_table_create` does, or with
// MVCCKIT_NOT_CREATED or MVCCKIT_WRONG_VERSION, or with MVCCKIT_WRONG_PARAMETER unless `with_csns`,
// `max_readers` and `max_running` match the creator's. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_attach(void* memory, size_t bytes,
                                                    const mvcckit_table_options* options,
                                                    mvcckit_table** table);

// Frees the view, and changes nothing in the table's memory. `table` may be null. Wait-free.
void mvcckit_table_close(mvcckit_table* table);

// Begins a transaction or subtransaction, and sets `*xid` to its xid. If the calling process may be
// killed, name it as `owner`, so that `mvcckit_table_xids_left_by` can find the xid. Fails with
// MVCCKIT_FULL while `max_running` xids are running, and with MVCCKIT_MISUSE unless `owner` is
// MVCCKIT_NO_OWNER or below 2^32 - 1. Lock-free until any caller names an owner, and from then on
// it may wait as `mvcckit_table_finish` does.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_begin(mvcckit_table* table, uint64_t owner,
                                                   uint64_t* xid);

// Commits or aborts `count` xids in one instant: a transaction and its subtransactions, in any
// order. Whoever learns from the table that they finished also sees what this thread wrote before
// the call. Unless `csn` is null, sets `*csn` to their CSN, or to zero if the table has no CSNs or
// `count` is zero.
//
// Fails with MVCCKIT_MISUSE unless each xid is running and listed once. If two calls race to finish
// the same xid, the loser may have changed the table, which must not be used again.
//
// Lock-free, unless it has more than 64 xids, or half of `max_running`. It then waits while two
// other such calls are under way.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_finish(mvcckit_table* table, const uint64_t* xids,
                                                    size_t count, uint64_t* csn);

// Returns whether `xid` has begun and not finished. Lock-free.
bool mvcckit_table_is_running(const mvcckit_table* table, uint64_t xid);

// Returns the xid that `mvcckit_table_begin` hands out next. Wait-free.
uint64_t mvcckit_table_next_xid(const mvcckit_table* table);

// Returns a stamp for the rows of `xid`: its CSN or, if the table has forgotten the CSN and `xid`
// is below the horizon, 1. Returns zero if the table has no CSNs, if `xid` has not finished, or if
// no stamp is known; then use `mvcckit_snapshot_had_finished`. Lock-free.
uint64_t mvcckit_table_csn_of(const mvcckit_table* table, uint64_t xid);

// Moves the horizon as far as it can go, and sets `*horizon` to it. Every live or future snapshot
// says that every xid below the horizon had finished, so a row version that such an xid replaced
// and committed can be removed. The horizon never goes back. The call takes time linear in
// the most readers that have been open at once, so make it once for a round of clean-up. Lock-free:
// while another caller has the horizon's lock, it gives the horizon as it stands.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_advance_horizon(mvcckit_table* table,
                                                             uint64_t* horizon);

// Closes the readers of the owner `dead`, so that their snapshots no longer hold the horizon back.
// The owner's xids run on until the caller finishes them. Fails with MVCCKIT_MISUSE if `dead` is
// MVCCKIT_NO_OWNER or above. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_reclaim(mvcckit_table* table, uint64_t dead);

// Writes the running xids of the owner `dead` to `xids`, oldest first, and sets `*count` to their
// number. The list may also have xids that nobody has used. The caller undoes their writes and
// finishes them, unless they are prepared. The owner must make no further call.
//
// Fails with MVCCKIT_TOO_SMALL if there are more than `room` xids, and then sets only `*count`.
// Fails with MVCCKIT_MISUSE if `dead` is MVCCKIT_NO_OWNER. It may wait as `mvcckit_table_finish`
// does.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_xids_left_by(mvcckit_table* table, uint64_t dead,
                                                          uint64_t* xids, size_t room,
                                                          size_t* count);

// Opens a reader that belongs to `owner`, which may be MVCCKIT_NO_OWNER, and sets `*reader` to it.
// Fails with MVCCKIT_FULL while `max_readers` readers are open, and with MVCCKIT_MISUSE if `owner`
// is above MVCCKIT_NO_OWNER. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_open(mvcckit_table* table, uint64_t owner,
                                                   mvcckit_reader** reader);

// Releases the reader's snapshots, and closes and frees the reader. `reader` may be null.
// Lock-free.
void mvcckit_reader_close(mvcckit_reader* reader);

// Takes a snapshot, and sets `*snapshot` to it. The snapshot includes every finish that returned
// before this call, and holds the horizon back until it is released. A reader may have any number
// of snapshots. Fails with MVCCKIT_MISUSE if the reader has been reclaimed, or was inherited
// through `fork`. Lock-free, and wait-free if no xid has finished since the reader's last snapshot.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_snapshot(mvcckit_reader* reader,
                                                       mvcckit_snapshot** snapshot);

// Releases every snapshot of the reader, including any that the caller still points to. Use it
// after a `longjmp`. Wait-free.
void mvcckit_reader_release_all(mvcckit_reader* reader);

// Releases the snapshot, so that it no longer holds the horizon back. `snapshot` may be null. Do
// not use the pointer again, since a later snapshot may get its address. Wait-free.
void mvcckit_snapshot_release(mvcckit_snapshot* snapshot);

// ---- Queries of a table's snapshot.
//
// The snapshot must not have been released, reclaimed or inherited through `fork`. A query that
// notices such a misuse aborts the process unless it returns a status, but a query cannot always
// notice. Every query is wait-free.

// Returns the snapshot's oldest running xid, or its xmax if no earlier xid was running.
uint64_t mvcckit_snapshot_xmin(const mvcckit_snapshot* snapshot);

// Returns one more than the snapshot's highest finished xid.
uint64_t mvcckit_snapshot_xmax(const mvcckit_snapshot* snapshot);

// Returns whether `xid` had committed or aborted when the snapshot was taken.
bool mvcckit_snapshot_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid);

// Sets a bit of `mask` for each xid that had finished, as `mvcckit_flat32_had_finished_each` does.
void mvcckit_snapshot_had_finished_each(const mvcckit_snapshot* snapshot, const uint64_t* xids,
                                        size_t count, uint64_t* mask);

// Returns one answer for a range of xids, as `mvcckit_flat32_had_finished_between` does.
mvcckit_verdict mvcckit_snapshot_had_finished_between(const mvcckit_snapshot* snapshot,
                                                      uint64_t least, uint64_t greatest);

// Sets `*csn` to the newest CSN that the snapshot includes. A stamped row's xid had finished
// exactly if the stamp is from 1 to `*csn`. Fails with MVCCKIT_MISUSE if the table has no CSNs, or
// if it was created with a `first_xid` above 1 and no `last_csn`.
MVCCKIT_CHECKED mvcckit_status mvcckit_snapshot_csn(const mvcckit_snapshot* snapshot,
                                                    uint64_t* csn);

// ---- The invalidation ring.

// A view of a ring, which broadcasts messages of one size, such as cache invalidations, to its
// subscribers. It is safe from many threads at once, and any thread may publish. A producer never
// waits for a subscriber. A subscriber that falls more than `capacity` messages behind loses them,
// and gets a reset instead.
typedef struct mvcckit_ring mvcckit_ring;

// One connection's position in a ring. It belongs to one thread at a time.
typedef struct mvcckit_subscriber mvcckit_subscriber;

// A ring's sizes. The pointer to these options must not be null, and the library does not keep it.
typedef struct mvcckit_ring_options {
  // The size of each message in bytes, from 1 to 1,024. A message must hold no pointer.
  size_t message_size;

  // How many messages the ring keeps: a power of two, up to 2^20. Zero means 4,096.
  size_t capacity;

  // The most subscribers that can be open at once. Up to 2^20. Zero means 128.
  size_t max_subscribers;
} mvcckit_ring_options;

// Sets `*bytes` to the size of the memory that a ring needs. Fails with MVCCKIT_MISUSE if an option
// is invalid. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_bytes(const mvcckit_ring_options* options,
                                                  size_t* bytes);

// Creates a ring in the `bytes` bytes at `memory`, and sets `*ring` to a view of it. It overwrites
// the memory, which nobody may be using. Fails with MVCCKIT_MISALIGNED or MVCCKIT_TOO_SMALL, or
// with MVCCKIT_MISUSE if an option is invalid. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_create(void* memory, size_t bytes,
                                                   const mvcckit_ring_options* options,
                                                   mvcckit_ring** ring);

// Sets `*ring` to a view of the ring that `mvcckit_ring_create` has made in `memory`, and writes
// nothing there. Fails as that function does, or with MVCCKIT_NOT_CREATED or MVCCKIT_WRONG_VERSION,
// or with MVCCKIT_WRONG_PARAMETER unless every option matches the creator's. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_attach(void* memory, size_t bytes,
                                                   const mvcckit_ring_options* options,
                                                   mvcckit_ring** ring);

// Frees the view, and changes nothing in the ring's memory. `ring` may be null. Wait-free.
void mvcckit_ring_close(mvcckit_ring* ring);

// Publishes `count` messages, which lie end to end at `messages` and become visible together.
// Publishing more than `capacity` at once resets every subscriber. Returns the position after the
// messages: a subscriber that has reached this position has had them, or a reset in their place.
// Blocking, but only on other producers.
uint64_t mvcckit_ring_publish(mvcckit_ring* ring, const void* messages, size_t count);

// Gives every subscriber a reset, in place of messages that a dead process failed to publish.
// Blocking, but only on other producers.
void mvcckit_ring_reset_subscribers(mvcckit_ring* ring);

// Wakes the subscriber that lags furthest, if it lags by more than `threshold` messages, and sets
// `*owner` to its owner. Returns false if there is no such subscriber. A woken subscriber is passed
// over until it has read what was published before it was woken. The call takes time linear in
// the most subscribers that have been open at once, so make it once for many messages. Lock-free.
MVCCKIT_CHECKED bool mvcckit_ring_wake_laggard(mvcckit_ring* ring, uint64_t threshold,
                                               uint64_t* owner);

// Closes the subscribers of the owner `dead`. Fails with MVCCKIT_MISUSE if `dead` is
// MVCCKIT_NO_OWNER or above. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_reclaim(mvcckit_ring* ring, uint64_t dead);

// Opens a subscriber that belongs to `owner`, which may be MVCCKIT_NO_OWNER, and sets `*subscriber`
// to it. The subscriber gets the messages that are published from now on. Fails with MVCCKIT_FULL
// while `max_subscribers` are open, and with MVCCKIT_MISUSE if `owner` is above MVCCKIT_NO_OWNER.
// Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_open(mvcckit_ring* ring, uint64_t owner,
                                                       mvcckit_subscriber** subscriber);

// Closes and frees the subscriber. `subscriber` may be null. Wait-free.
void mvcckit_subscriber_close(mvcckit_subscriber* subscriber);

// Copies up to `room` unread messages to `messages`, in order, and sets `*count` to their number.
// `messages` must have `room * message_size` bytes, all of which the call may overwrite.
//
// If messages were lost, it moves past the newest message and returns MVCCKIT_RESET, and the caller
// must drop its whole cache. If there are unread messages, it fails with MVCCKIT_MISUSE for an
// impossible `room`, and for a subscriber that has been reclaimed or was inherited through `fork`.
// Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_poll(mvcckit_subscriber* subscriber,
                                                       void* messages, size_t room, size_t* count);

// Returns the position of the subscriber's next message, counted in messages since the ring was
// created. Wait-free.
uint64_t mvcckit_subscriber_position(const mvcckit_subscriber* subscriber);

// Sleeps until `mvcckit_ring_wake_laggard` has chosen this subscriber, for `seconds` at most, and
// sets `*woken` to whether it has. Publishing alone wakes nobody. The choice stands until the
// subscriber has read what was published before it. If `seconds` is zero, negative or not a number,
// the call only asks. Fails with MVCCKIT_MISUSE if the subscriber has been reclaimed, or was
// inherited through `fork`. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_wait(mvcckit_subscriber* subscriber,
                                                       double seconds, bool* woken);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

// A 32-bit xid would convert silently, and mean another transaction once the xids have wrapped.
#define MVCCKIT_INTERNAL_WIDE(xid)                                                  \
  ((void)sizeof(struct {                                                            \
     _Static_assert(_Generic((xid), uint32_t: 0, default: 1),                       \
                    "mvcckit: this call takes 64-bit xids; use mvcckit_widen_xid"); \
     char unused;                                                                   \
   }),                                                                              \
   (xid))
#define mvcckit_widen_xid(xid, recent) mvcckit_widen_xid(xid, MVCCKIT_INTERNAL_WIDE(recent))
#define mvcckit_flat64_create(flat, bytes, xmin, xmax, ...)                                    \
  mvcckit_flat64_create(flat, bytes, MVCCKIT_INTERNAL_WIDE(xmin), MVCCKIT_INTERNAL_WIDE(xmax), \
                        __VA_ARGS__)
#define mvcckit_flat64_had_finished(flat, xid) \
  mvcckit_flat64_had_finished(flat, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_flat64_had_finished_between(flat, least, greatest)        \
  mvcckit_flat64_had_finished_between(flat, MVCCKIT_INTERNAL_WIDE(least), \
                                      MVCCKIT_INTERNAL_WIDE(greatest))
#define mvcckit_repin64(completions, then, pin, xmin) \
  mvcckit_repin64(completions, then, pin, MVCCKIT_INTERNAL_WIDE(xmin))
#define mvcckit_table_is_running(table, xid) \
  mvcckit_table_is_running(table, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_table_csn_of(table, xid) mvcckit_table_csn_of(table, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_snapshot_had_finished(snapshot, xid) \
  mvcckit_snapshot_had_finished(snapshot, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_snapshot_had_finished_between(snapshot, least, greatest)        \
  mvcckit_snapshot_had_finished_between(snapshot, MVCCKIT_INTERNAL_WIDE(least), \
                                        MVCCKIT_INTERNAL_WIDE(greatest))

#endif

#endif  // MVCCKIT_C_API_H_
