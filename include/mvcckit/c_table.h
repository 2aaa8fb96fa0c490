// A table of transactions in C: its memory, and its xids. c_reader.h has its snapshots.

#ifndef MVCCKIT_C_TABLE_H_
#define MVCCKIT_C_TABLE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mvcckit/c_base.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// A view of a table, which hands out xids, knows which are running, and gives snapshots to readers.
// It is safe from many threads at once.
typedef struct mvcckit_table mvcckit_table;

// A table's capacities, and where it starts. A field that is zero or null takes its default. The
// library keeps no pointer to the options or into them.
typedef struct mvcckit_table_options {
  // Whether each finish gets a commit sequence number (CSN), which gives its place in the commit
  // order. The engine may store the CSN on rows as a stamp. False by default. In C++ such a table
  // is a CsnTable, and any other a TransactionTable.
  bool with_csns;

  // The most readers and pins that can be open at once. Up to 2^20, and 128 by default.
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
// MVCCKIT_NO_OWNER or below 2^32 - 1. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_begin(mvcckit_table* table, uint64_t owner,
                                                   uint64_t* xid);

// Begins a background transaction, which does not hold the main horizon back; see c_clean_up.h.
// Fails as `mvcckit_table_begin` does, and with MVCCKIT_FULL while `max_readers` background xids
// are running. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_begin_background(mvcckit_table* table, uint64_t owner,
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

// Sets `*xid` to the oldest running xid, and returns false if no xid is running. Lock-free.
MVCCKIT_CHECKED bool mvcckit_table_oldest_running(const mvcckit_table* table, uint64_t* xid);

// Closes the readers and pins of the owner `dead`, so that they no longer hold the horizon back.
// The owner's xids run on until the caller finishes them. Fails with MVCCKIT_MISUSE if `dead` is
// MVCCKIT_NO_OWNER or above. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_reclaim(mvcckit_table* table, uint64_t dead);

// Writes the running xids of the owner `dead` to `xids`, oldest first, and sets `*count` to their
// number. The list may also have xids that nobody has used. The caller undoes their writes and
// finishes them, unless they are prepared. The owner must make no further call.
//
// Fails with MVCCKIT_TOO_SMALL if there are more than `room` xids, and then sets only `*count`.
// Fails with MVCCKIT_MISUSE if `dead` is MVCCKIT_NO_OWNER. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_xids_left_by(mvcckit_table* table, uint64_t dead,
                                                          uint64_t* xids, size_t room,
                                                          size_t* count);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

#define mvcckit_table_is_running(table, xid) \
  mvcckit_table_is_running(table, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_table_csn_of(table, xid) mvcckit_table_csn_of(table, MVCCKIT_INTERNAL_WIDE(xid))

#endif

#endif  // MVCCKIT_C_TABLE_H_
