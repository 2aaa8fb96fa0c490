// mvcckit for engines in C11: flat snapshots, their reuse, both tables, and the ring with its
// registry. Compile src/c_api.cc as C++20 and link it, or depend on its Bazel or CMake target.
//
// A call that can fail returns a status, and writes its results only if that is MVCCKIT_OK. No call
// throws, and none calls back into the engine, so `longjmp` never passes through one. A pointer
// may be null only where that is said, or if its count is zero. Each part behaves as the C++ part
// that its comment names. docs/guide/c.md is the guide.

#ifndef MVCCKIT_C_API_H_
#define MVCCKIT_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

#define MVCCKIT_CHECKED __attribute__((warn_unused_result))

// Later releases may add codes.
typedef enum mvcckit_status {
  MVCCKIT_OK,
  MVCCKIT_MISALIGNED,       // The memory does not start on a multiple of MVCCKIT_SHARED_ALIGNMENT.
  MVCCKIT_TOO_SMALL,        // The memory is shorter than the part needs.
  MVCCKIT_NOT_CREATED,      // Nothing has been created in the memory, or not yet.
  MVCCKIT_WRONG_VERSION,    // The memory was created by a release with another layout.
  MVCCKIT_WRONG_PARAMETER,  // The memory holds another part, or one with other options.
  MVCCKIT_FULL,             // A capacity is used up.
  MVCCKIT_NO_MEMORY,        // An allocation failed, and nothing has changed.
  MVCCKIT_MISUSE,           // The call broke its contract, and nothing has changed.
  MVCCKIT_RESET,            // The subscriber has lost messages, and must drop its whole cache.
} mvcckit_status;

// Says why the calling thread's last failed call failed. The next failure overwrites the text.
const char* mvcckit_message(void);

// Returns the 64-bit xid nearest to `recent` whose low half is `xid`.
uint64_t mvcckit_widen_xid(uint32_t xid, uint64_t recent);

// The answer for a page of rows, from its least and greatest xid.
typedef enum mvcckit_verdict {
  MVCCKIT_NONE_FINISHED,
  MVCCKIT_ALL_FINISHED,
  MVCCKIT_ASK_EACH,  // The answers may differ. A greatest xid before the least gives this too.
} mvcckit_verdict;

// ---- Flat snapshots (FlatSnapshot), for an engine that keeps its own table of transactions.
//
// A flat snapshot lies wholly in the caller's memory. It holds no pointer and needs no closing, and
// `memcpy` copies it. The memory is aligned for a uint64_t, and a call on a copy that is not
// aborts. Many threads may ask a snapshot at once. 32-bit xids lie on a circle, and those that are
// compared are less than 2^31 apart.

typedef struct mvcckit_flat32 mvcckit_flat32;

// Returns how much memory a snapshot needs for that many xids and subxids together.
size_t mvcckit_flat32_bytes_for(size_t xids);

// Writes a snapshot to `flat`, which has `bytes` of memory. The lists of running xids may be in any
// order. It is a misuse if `xmax` or a listed xid precedes `xmin`, or if the memory will not do.
MVCCKIT_CHECKED mvcckit_status mvcckit_flat32_create(mvcckit_flat32* flat, size_t bytes,
                                                     uint32_t xmin, uint32_t xmax,
                                                     const uint32_t* xids, size_t xid_count,
                                                     const uint32_t* subxids, size_t subxid_count);

// Returns how many bytes to copy, which is usually much less than the snapshot was given.
size_t mvcckit_flat32_size(const mvcckit_flat32* flat);

bool mvcckit_flat32_had_finished(const mvcckit_flat32* flat, uint32_t xid);

// Sets bit i % 64 of mask[i / 64] if xids[i] had finished. `mask` has (count + 63) / 64 words.
void mvcckit_flat32_had_finished_each(const mvcckit_flat32* flat, const uint32_t* xids,
                                      size_t count, uint64_t* mask);

mvcckit_verdict mvcckit_flat32_had_finished_between(const mvcckit_flat32* flat, uint32_t least,
                                                    uint32_t greatest);

// The same for 64-bit xids.
typedef struct mvcckit_flat64 mvcckit_flat64;
size_t mvcckit_flat64_bytes_for(size_t xids);
MVCCKIT_CHECKED mvcckit_status mvcckit_flat64_create(mvcckit_flat64* flat, size_t bytes,
                                                     uint64_t xmin, uint64_t xmax,
                                                     const uint64_t* xids, size_t xid_count,
                                                     const uint64_t* subxids, size_t subxid_count);
size_t mvcckit_flat64_size(const mvcckit_flat64* flat);
bool mvcckit_flat64_had_finished(const mvcckit_flat64* flat, uint64_t xid);
void mvcckit_flat64_had_finished_each(const mvcckit_flat64* flat, const uint64_t* xids,
                                      size_t count, uint64_t* mask);
mvcckit_verdict mvcckit_flat64_had_finished_between(const mvcckit_flat64* flat, uint64_t least,
                                                    uint64_t greatest);

// ---- Reuse of a snapshot without the engine's lock (SnapshotCache).
//
// `completions` is the engine's count of the critical sections that have ended an xid, aligned to 8
// bytes. It was `then` when the snapshot was taken. `pin` is the word in which this connection
// holds clean-up back: zero for none, and otherwise the xmin of an earlier snapshot.
//
// Returns whether the snapshot is still current, and then the pin is at `xmin` or before it. After
// false the pin is as it was, and the engine takes a new snapshot. The cleaner may meanwhile have
// seen `xmin` in the pin, although it had passed `xmin`. Wait-free.

MVCCKIT_CHECKED bool mvcckit_repin32(const uint64_t* completions, uint64_t then, uint32_t* pin,
                                     uint32_t xmin);
MVCCKIT_CHECKED bool mvcckit_repin64(const uint64_t* completions, uint64_t then, uint64_t* pin,
                                     uint64_t xmin);

// ---- Parts in the caller's memory, which processes may share (shared_memory.h).
//
// One process creates a part, and any other attaches to it with the same options, at any address.
// Both get a view, which is safe from many threads at once, and which a child of `fork` may use.
// Closing a view changes nothing in the memory. Readers and subscribers belong to one thread at a
// time and to the process that opened them, and may outlive their view. Closing null does nothing.

#define MVCCKIT_SHARED_ALIGNMENT 128

// An owner is a number that the engine chooses, such as a process id, so that it can reclaim what a
// dead process held. This value is for what is never reclaimed.
#define MVCCKIT_NO_OWNER (UINT64_MAX - 1)

// ---- The tables (TransactionTable and CsnTable).

typedef struct mvcckit_table mvcckit_table;
typedef struct mvcckit_reader mvcckit_reader;
typedef struct mvcckit_snapshot mvcckit_snapshot;

// As TableOptions. A field that is zero or null takes its default, as all do for null options.
typedef struct mvcckit_table_options {
  bool with_csns;  // Makes it a CsnTable.
  size_t max_readers;
  size_t max_running;
  uint64_t first_xid;
  const uint64_t* in_doubt;
  size_t in_doubt_count;
  const uint64_t* last_csn;
} mvcckit_table_options;

MVCCKIT_CHECKED mvcckit_status mvcckit_table_bytes(const mvcckit_table_options* options,
                                                   size_t* bytes);
MVCCKIT_CHECKED mvcckit_status mvcckit_table_create(void* memory, size_t bytes,
                                                    const mvcckit_table_options* options,
                                                    mvcckit_table** table);
MVCCKIT_CHECKED mvcckit_status mvcckit_table_attach(void* memory, size_t bytes,
                                                    const mvcckit_table_options* options,
                                                    mvcckit_table** table);
void mvcckit_table_close(mvcckit_table* table);

// Hands out the next xid. An owner other than MVCCKIT_NO_OWNER is below 2^32 - 1.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_begin(mvcckit_table* table, uint64_t owner,
                                                   uint64_t* xid);

// Commits or aborts a transaction and its subtransactions in one instant. It is a misuse unless
// each xid is running and listed once. `csn` may be null, and gets zero from a table without CSNs.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_finish(mvcckit_table* table, const uint64_t* xids,
                                                    size_t count, uint64_t* csn);

bool mvcckit_table_is_running(const mvcckit_table* table, uint64_t xid);
uint64_t mvcckit_table_next_xid(const mvcckit_table* table);

// Returns a stamp for the rows of `xid`, or zero if there is none or the table has no CSNs.
uint64_t mvcckit_table_csn_of(const mvcckit_table* table, uint64_t xid);

// Moves the horizon as far as it can go. Every live or future snapshot says that every xid below
// the horizon had finished.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_advance_horizon(mvcckit_table* table,
                                                             uint64_t* horizon);

// Closes the readers of a dead owner. Its xids run on until the caller finishes them.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_reclaim(mvcckit_table* table, uint64_t dead);

// Sets `count` to the number of a dead owner's running xids, and lists them, oldest first. If they
// are more than `room`, it fails with MVCCKIT_TOO_SMALL, and sets only `count`.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_xids_left_by(mvcckit_table* table, uint64_t dead,
                                                          uint64_t* xids, size_t room,
                                                          size_t* count);

// A reader is one connection's source of snapshots. Closing it releases its snapshots too.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_open(mvcckit_table* table, uint64_t owner,
                                                   mvcckit_reader** reader);
void mvcckit_reader_close(mvcckit_reader* reader);

// Takes a snapshot, which holds the horizon back until it is released.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_snapshot(mvcckit_reader* reader,
                                                       mvcckit_snapshot** snapshot);

// Releases every snapshot of the reader, including any that the caller still points to.
void mvcckit_reader_release_all(mvcckit_reader* reader);

// The pointer must not be used again, since a later snapshot may get its address.
void mvcckit_snapshot_release(mvcckit_snapshot* snapshot);

// These are as for a flat snapshot, and have no status. The snapshot must not have been released,
// reclaimed or inherited through `fork`. A call that notices such a misuse aborts, but not every
// call notices it.
uint64_t mvcckit_snapshot_xmin(const mvcckit_snapshot* snapshot);
uint64_t mvcckit_snapshot_xmax(const mvcckit_snapshot* snapshot);
bool mvcckit_snapshot_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid);
void mvcckit_snapshot_had_finished_each(const mvcckit_snapshot* snapshot, const uint64_t* xids,
                                        size_t count, uint64_t* mask);
mvcckit_verdict mvcckit_snapshot_had_finished_between(const mvcckit_snapshot* snapshot,
                                                      uint64_t least, uint64_t greatest);

// Gives the newest CSN that the snapshot includes, so a row is visible if its stamp is from 1 to
// that. It is a misuse without CSNs, or with a `first_xid` above 1 and no `last_csn`.
MVCCKIT_CHECKED mvcckit_status mvcckit_snapshot_csn(const mvcckit_snapshot* snapshot,
                                                    uint64_t* csn);

// ---- The ring and its registry (MultiProducerRing and SubscriberRegistry), as one part.

typedef struct mvcckit_ring mvcckit_ring;
typedef struct mvcckit_subscriber mvcckit_subscriber;

typedef struct mvcckit_ring_options {
  size_t message_size;     // In bytes, from 1 to 1,024. A message holds no pointer.
  size_t capacity;         // In messages: a power of two, up to 2^20. Zero means 4,096.
  size_t max_subscribers;  // Up to 2^20. Zero means 128.
} mvcckit_ring_options;

MVCCKIT_CHECKED mvcckit_status mvcckit_ring_bytes(const mvcckit_ring_options* options,
                                                  size_t* bytes);
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_create(void* memory, size_t bytes,
                                                   const mvcckit_ring_options* options,
                                                   mvcckit_ring** ring);
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_attach(void* memory, size_t bytes,
                                                   const mvcckit_ring_options* options,
                                                   mvcckit_ring** ring);
void mvcckit_ring_close(mvcckit_ring* ring);

// Publishes `count` messages together, and returns the position after them: how many the ring has
// had. More than the capacity reset every subscriber. It waits only for other producers.
uint64_t mvcckit_ring_publish(mvcckit_ring* ring, const void* messages, size_t count);

void mvcckit_ring_reset_subscribers(mvcckit_ring* ring);

// Wakes the subscriber that lags furthest, if by more than `threshold` messages, and gives its
// owner. Returns false if there is none. A subscriber is woken once until it has caught up.
MVCCKIT_CHECKED bool mvcckit_ring_wake_laggard(mvcckit_ring* ring, uint64_t threshold,
                                               uint64_t* owner);

// Closes the subscribers of a dead owner.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_reclaim(mvcckit_ring* ring, uint64_t dead);

// A new subscriber gets the messages that are published from now on.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_open(mvcckit_ring* ring, uint64_t owner,
                                                       mvcckit_subscriber** subscriber);
void mvcckit_subscriber_close(mvcckit_subscriber* subscriber);

// Copies up to `room` unread messages, in order, and gives their number. If messages were lost, it
// moves past the newest one and returns MVCCKIT_RESET. It may overwrite all of `room`. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_poll(mvcckit_subscriber* subscriber,
                                                       void* messages, size_t room, size_t* count);

// Returns how many messages the subscriber has read or lost since the ring was created.
uint64_t mvcckit_subscriber_position(const mvcckit_subscriber* subscriber);

// Sleeps until `mvcckit_ring_wake_laggard` has chosen this subscriber, for `seconds` at most.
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
