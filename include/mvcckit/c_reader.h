// A table's readers and snapshots in C.

#ifndef MVCCKIT_C_READER_H_
#define MVCCKIT_C_READER_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mvcckit/c_base.h"
#include "mvcckit/c_flat.h"
#include "mvcckit/c_table.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// One connection's source of snapshots. One thread at a time may use the reader and release its
// snapshots.
typedef struct mvcckit_reader mvcckit_reader;

// A table's snapshot, whose answers never change. It is valid until it is released or its reader is
// closed. Many threads may query it at once. Only the library makes one or writes to it, and a copy
// of the struct is no snapshot.
typedef struct mvcckit_snapshot {
  uint64_t xmin;  // As `mvcckit_snapshot_xmin` returns it.
  uint64_t xmax;  // As `mvcckit_snapshot_xmax` returns it.
} mvcckit_snapshot;

// Opens a reader that belongs to `owner`, which may be MVCCKIT_NO_OWNER, and sets `*reader` to it.
// Fails with MVCCKIT_FULL while `max_readers` readers and pins are open, and with MVCCKIT_MISUSE if
// `owner` is above MVCCKIT_NO_OWNER. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_open(mvcckit_table* table, uint64_t owner,
                                                   mvcckit_reader** reader);

// Opens a reader whose snapshots `mvcckit_table_expire` can take away, as `mvcckit_reader_open`
// does. Expiry ends only the snapshots that the reader has at the time; see
// `mvcckit_snapshot_check`.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_open_expirable(mvcckit_table* table, uint64_t owner,
                                                             mvcckit_reader** reader);

// Opens a reader for background work, as `mvcckit_reader_open` does. Its snapshots come only from
// `mvcckit_reader_snapshot_for_own_data`.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_open_background(mvcckit_table* table, uint64_t owner,
                                                              mvcckit_reader** reader);

// Returns the id by which `mvcckit_table_readers` and `mvcckit_table_expire` know the reader.
// Wait-free.
uint64_t mvcckit_reader_id(mvcckit_reader* reader);

// Allocates all that the reader can need while it has at most `snapshots` snapshots, the new one
// included, so that taking one no longer fails with MVCCKIT_NO_MEMORY. Each takes about 20 bytes of
// address space for each of `max_running`, of which it touches only what the load needs. Fails with
// MVCCKIT_MISUSE if the reader has a snapshot, or unless `snapshots` is from 1 to 2^20.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_reserve(mvcckit_reader* reader, size_t snapshots);

// Releases the reader's snapshots, and closes and frees the reader. `reader` may be null.
// Lock-free.
void mvcckit_reader_close(mvcckit_reader* reader);

// Takes a snapshot, and sets `*snapshot` to it. The snapshot includes every finish that returned
// before this call, and holds the horizon back until it is released. A reader may have any number
// of snapshots. Fails with MVCCKIT_MISUSE if the reader is a background reader, has been
// reclaimed, or was inherited through `fork`. Lock-free, and wait-free if no xid has finished since
// the reader's last snapshot.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_snapshot(mvcckit_reader* reader,
                                                       mvcckit_snapshot** snapshot);

// Takes a snapshot of a background reader, and fails with MVCCKIT_MISUSE for any other. The
// snapshot holds back only the full horizon. So read with it only data that is cleaned up below
// that horizon, since other data may lack the versions that it sees.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_snapshot_for_own_data(mvcckit_reader* reader,
                                                                    mvcckit_snapshot** snapshot);

// Gives the reader the snapshot that `mvcckit_snapshot_export` wrote as `text`, and sets
// `*snapshot` to it. It succeeds if the ordinary reader that took the snapshot keeps it meanwhile.
// Fails with MVCCKIT_BAD_SNAPSHOT if the text is damaged or from another table, with
// MVCCKIT_HORIZON_PASSED if clean-up may have removed a version that the snapshot sees, and as
// `mvcckit_reader_snapshot` does. It allocates even in a reader that has reserved. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_reader_import(mvcckit_reader* reader, const char* text,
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
// notice. Every query is wait-free, apart from allocation.

// Returns the snapshot's oldest running xid, or its xmax if no earlier xid was running.
static inline uint64_t mvcckit_snapshot_xmin(const mvcckit_snapshot* snapshot) {
  return snapshot->xmin;
}

// Returns one more than the snapshot's highest finished xid.
static inline uint64_t mvcckit_snapshot_xmax(const mvcckit_snapshot* snapshot) {
  return snapshot->xmax;
}

// For the library's own parts.
bool mvcckit_internal_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid);

// Returns whether `xid` had committed or aborted when the snapshot was taken. For an xid before
// xmin, that takes one comparison and no call.
static inline bool mvcckit_snapshot_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid) {
  return xid < snapshot->xmin || mvcckit_internal_had_finished(snapshot, xid);
}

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

// Writes the running xids before xmax to `xids`, oldest first, and sets `*count` to their number.
// Fails with MVCCKIT_TOO_SMALL if there are more than `room`, and then sets only `*count`.
MVCCKIT_CHECKED mvcckit_status mvcckit_snapshot_running(const mvcckit_snapshot* snapshot,
                                                        uint64_t* xids, size_t room, size_t* count);

// Writes a flat copy of the snapshot to the `room` bytes at `flat`, and sets `*bytes` to the room
// that it needs. The copy gives the same answers, but holds nothing back. Fails with
// MVCCKIT_TOO_SMALL if `room` is less, and then sets only `*bytes`. Fails with MVCCKIT_MISUSE if
// the memory is misaligned.
MVCCKIT_CHECKED mvcckit_status mvcckit_snapshot_copy(const mvcckit_snapshot* snapshot,
                                                     mvcckit_flat64* flat, size_t room,
                                                     size_t* bytes);

// Writes the snapshot to `text` as a string for `mvcckit_reader_import`, and sets `*bytes` to its
// size with the final zero. Only this table accepts the text, in any process and until a restart.
// Fails with MVCCKIT_TOO_SMALL if `room` is less, and then sets only `*bytes`.
MVCCKIT_CHECKED mvcckit_status mvcckit_snapshot_export(const mvcckit_snapshot* snapshot, char* text,
                                                       size_t room, size_t* bytes);

// Fails with MVCCKIT_EXPIRED if the snapshot's reader has been expired. The rows that were found
// with the snapshot may then be the wrong versions. So with an expirable reader, call it after
// finding rows and before using them. It belongs to the reader's thread.
MVCCKIT_CHECKED mvcckit_status mvcckit_snapshot_check(const mvcckit_snapshot* snapshot);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

#define mvcckit_snapshot_had_finished(snapshot, xid) \
  mvcckit_snapshot_had_finished(snapshot, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_snapshot_had_finished_between(snapshot, least, greatest)        \
  mvcckit_snapshot_had_finished_between(snapshot, MVCCKIT_INTERNAL_WIDE(least), \
                                        MVCCKIT_INTERNAL_WIDE(greatest))

#endif

#endif  // MVCCKIT_C_READER_H_
