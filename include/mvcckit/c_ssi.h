// Serializable snapshot isolation in C. Link src/c_ssi.cc beside src/c_api.cc, or depend on its
// Bazel or CMake target. c_api.h has the rules for all calls, and ssi.h has SSI's guarantees.
//
//   mvcckit_session_begin(session, NULL);
//   mvcckit_reader_snapshot(reader, &snapshot);          // or the engine's own snapshot
//   mvcckit_session_took_snapshot(session, snapshot);
//   mvcckit_session_lock_tuple(session, relation, key, page, NULL);  // before a read
//   mvcckit_session_missed(session, writer, relation);   // for each version that it cannot see
//   mvcckit_session_add_xid(session, xid);               // before the first write
//   mvcckit_session_wrote(session, relation, key, page); // once the write can be found
//   mvcckit_session_validate(session);
//   mvcckit_table_finish(table, &xid, 1, NULL);          // or the engine's own commit
//   mvcckit_session_commit(session);
//
// After MVCCKIT_REFUSED, or MVCCKIT_NO_MEMORY from a read or a write, the transaction cannot
// commit. Roll it back, and call `mvcckit_session_abort`. A call that comes out of order fails with
// MVCCKIT_MISUSE. Calls are lock-free unless they say otherwise, so they may be made under a latch.
//
// Relations, pages and keys are any 64-bit numbers. An engine with longer keys passes a hash of
// each key, or, if it locks ranges, 64 bits that keep the keys' order. Equal numbers only add
// conflicts.

#ifndef MVCCKIT_C_SSI_H_
#define MVCCKIT_C_SSI_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mvcckit/c_base.h"
#include "mvcckit/c_clean_up.h"
#include "mvcckit/c_reader.h"
#include "mvcckit/c_table.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// The page that an engine without pages passes. A write with it meets every page lock on its
// relation.
#define MVCCKIT_NO_PAGE UINT64_MAX

// The owner to which `mvcckit_ssi_reclaim` passes the transactions that may yet commit.
#define MVCCKIT_LEFT_PREPARED (UINT64_MAX - 2)

// A view of the state that all serializable transactions of one database share. It is safe from
// many threads at once.
typedef struct mvcckit_ssi mvcckit_ssi;

// One connection's end of an SSI, which runs one transaction after another.
typedef struct mvcckit_session mvcckit_session;

// An SSI's limits. A field that is zero or null takes its default.
typedef struct mvcckit_ssi_options {
  // The most sessions that can be open at once, with those left prepared. Up to 2^20, and 128 by
  // default.
  size_t max_sessions;

  // How many tuple locks a session may have on one page, before they become a page lock. 4 by
  // default.
  size_t max_tuples_per_page;

  // How many locks a session may have on one relation, before they become a relation lock. 256 by
  // default.
  size_t max_locks_per_relation;

  // The size of the lock table in bytes, and 64 MiB by default. A full table makes its locks
  // coarser, and refuses none.
  size_t memory_budget;

  // This process's view of the table whose snapshots the transactions use. Null, the default, is
  // for an engine that keeps its own table. The view may be closed afterwards.
  mvcckit_table* table;
} mvcckit_ssi_options;

// Sets `*bytes` to the size of the memory that an SSI needs. `options` may be null for the
// defaults. Fails with MVCCKIT_MISUSE if an option is invalid.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_bytes(const mvcckit_ssi_options* options, size_t* bytes);

// Creates an SSI in the `bytes` bytes at `memory`, and sets `*ssi` to a view of it. It overwrites
// the memory, which nobody may be using. No census of its table may be under way. Fails with
// MVCCKIT_MISALIGNED or MVCCKIT_TOO_SMALL, or as `mvcckit_ssi_bytes` does.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_create(void* memory, size_t bytes,
                                                  const mvcckit_ssi_options* options,
                                                  mvcckit_ssi** ssi);

// Sets `*ssi` to a view of the SSI that has been created in `memory`. Fails as `mvcckit_ssi_create`
// does, or with MVCCKIT_NOT_CREATED or MVCCKIT_WRONG_VERSION, or with MVCCKIT_WRONG_PARAMETER
// unless `max_sessions`, `memory_budget` and the table match the creator's.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_attach(void* memory, size_t bytes,
                                                  const mvcckit_ssi_options* options,
                                                  mvcckit_ssi** ssi);

// Frees the view, and changes nothing in the SSI's memory. `ssi` may be null.
void mvcckit_ssi_close(mvcckit_ssi* ssi);

// Reports a split or a merge, which moves keys from the page `from` to the page `to`. Every reader
// of `from` then has both locked. Call it at every isolation level, with both pages latched.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_split_page(mvcckit_ssi* ssi, uint64_t relation,
                                                      uint64_t from, uint64_t to);

// Reports that `relation` goes away while its rows live on in `heir`, which is the indexed relation
// for an index, and `relation` itself for a rewrite. Every reader of `relation` then has all of
// `heir` locked. Call it at every isolation level, with readers and writers kept out of both.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_drop_relation(mvcckit_ssi* ssi, uint64_t relation,
                                                         uint64_t heir);

// Ends the transactions of the owner `dead`, and closes its sessions, which a living owner can then
// only free with `mvcckit_session_close`. `running` lists, in any order, the `count` xids of that
// owner which have not finished. A transaction that has validated and has such an xid passes to
// MVCCKIT_LEFT_PREPARED. Reclaim that owner after finishing such a transaction, which then counts
// as committed. One process at a time may make this call.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_reclaim(mvcckit_ssi* ssi, uint64_t dead,
                                                   const uint64_t* running, size_t count);

// Acts as `mvcckit_census_take` does on the SSI's table, and also keeps the versions whose writers
// a serializable transaction has yet to report. Fails with MVCCKIT_MISUSE if the SSI has no table.
MVCCKIT_CHECKED mvcckit_status mvcckit_ssi_take_census(mvcckit_ssi* ssi, mvcckit_census* census);

// ---- Beginning a transaction.

// Opens a session that belongs to `owner`, which may be MVCCKIT_NO_OWNER, and sets `*session` to
// it. Fails with MVCCKIT_FULL while `max_sessions` are open.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_open(mvcckit_ssi* ssi, uint64_t owner,
                                                    mvcckit_session** session);

// Aborts the session's transaction, and closes and frees the session. `session` may be null. It
// aborts the process if the transaction has validated, and has neither ended nor been reclaimed.
void mvcckit_session_close(mvcckit_session* session);

// What the engine promises of a transaction.
typedef struct mvcckit_begin_options {
  // It will not write. Its reads then count even if it rolls back, and it may become safe.
  bool read_only;

  // Its snapshot will be new, and no session commits before its xids have finished. Without this
  // promise, missing an xid that is about a million behind the newest refuses the transaction.
  bool is_in_order;
} mvcckit_begin_options;

// Begins a transaction. Take a new snapshot next, and then call `mvcckit_session_took_snapshot`, or
// `mvcckit_session_abort` if there is none. `options` may be null, which promises nothing.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_begin(mvcckit_session* session,
                                                     const mvcckit_begin_options* options);

// Reports that the transaction has taken the snapshot that all of its reads use. `snapshot` is null
// exactly if the SSI has no table. Fails with MVCCKIT_MISUSE if it is from another table, or from a
// background reader.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_took_snapshot(mvcckit_session* session,
                                                             const mvcckit_snapshot* snapshot);

// Sets `*is_safe` to whether the transaction is read-only and can no longer be part of an anomaly.
// It then needs no further lock or report.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_is_safe(mvcckit_session* session, bool* is_safe);

// Sleeps until a read-only transaction that has read nothing is safe, for `seconds` at most, and
// sets `*is_safe` to whether it is. With zero seconds it only asks, and polling makes progress. If
// the snapshot can never be safe, it ends the transaction and fails with MVCCKIT_REFUSED; begin
// another then. After `mvcckit_session_leave_in_doubt` no snapshot becomes safe until a restart,
// and it fails with MVCCKIT_MISUSE, as it does for a transaction that may write. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_await_safe(mvcckit_session* session, double seconds,
                                                          bool* is_safe);

// When a running transaction took its snapshot. It holds no pointer, so any process can use a copy.
typedef struct mvcckit_start {
  uint64_t words[12];  // Only the library knows their meaning.
} mvcckit_start;

// Sets `*start` to what other sessions need to begin on this transaction's snapshot.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_export_start(mvcckit_session* session,
                                                            mvcckit_start* start);

// Begins a transaction on the snapshot of the transaction that exported `start`, in one call. The
// engine imports the snapshot itself. Fails with MVCCKIT_HORIZON_PASSED if the exporter has ended,
// and with MVCCKIT_BAD_SNAPSHOT if the exporter is read-only and the new transaction is not.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_begin_at(mvcckit_session* session,
                                                        const mvcckit_start* start, bool read_only);

// ---- Reads. Take each lock before looking at the data, or under the same hold of a latch.

// Records a read of `key`, whether or not its row exists. `page` stays latched during the call.
// Unless `has_relation` is null, it is set to whether the transaction needs no further lock on
// `relation`, so that a scan can skip those calls.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_lock_tuple(mvcckit_session* session,
                                                          uint64_t relation, uint64_t key,
                                                          uint64_t page, bool* has_relation);

// Records a read of every key that is or will be on `page`, which stays latched during the call.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_lock_page(mvcckit_session* session,
                                                         uint64_t relation, uint64_t page);

// Records a read of every key from `least` to `greatest`, both included. Fails with MVCCKIT_MISUSE
// if `greatest` is below `least`.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_lock_range(mvcckit_session* session,
                                                          uint64_t relation, uint64_t least,
                                                          uint64_t greatest);

// Records a read of all of `relation`.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_lock_relation(mvcckit_session* session,
                                                             uint64_t relation);

// Reports that a read of `relation` passed over a write by the xid `writer`, which had not finished
// in the snapshot. Report every such version, not just the newest. May fail with MVCCKIT_REFUSED.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_missed(mvcckit_session* session, uint64_t writer,
                                                      uint64_t relation);

// ---- Writes.

// Tells SSI that `xid` belongs to the transaction. Call it once for each xid and subxid, before a
// reader can find that xid.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_add_xid(mvcckit_session* session, uint64_t xid);

// Reports that every write since `xid` was added has been undone. That xid and the later ones leave
// the transaction.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_roll_back_to(mvcckit_session* session, uint64_t xid);

// Reports a write of `key`, once a reader can find it or under the same hold of a latch. `page` is
// where readers look for the key, and stays latched during the call. May fail with MVCCKIT_REFUSED.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_wrote(mvcckit_session* session, uint64_t relation,
                                                     uint64_t key, uint64_t page);

// Reports that all of `relation` is truncated or dropped. May fail with MVCCKIT_REFUSED.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_wrote_relation(mvcckit_session* session,
                                                              uint64_t relation);

// ---- Ending a transaction.

// Fails with MVCCKIT_REFUSED if the transaction's dependencies so far would make a validation do
// so. Otherwise the transaction goes on. Call it before reporting an error that comes from a write
// which the snapshot lacks, such as a duplicate key, so that the client retries instead.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_may_validate(mvcckit_session* session);

// Decides whether the transaction can commit, and fails with MVCCKIT_REFUSED if not. Call it after
// the last read and write, and before the xids finish. After a success it is never refused.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_validate(mvcckit_session* session);

// Ends a validated transaction as committed, after its xids have finished. It needs no memory.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_commit(mvcckit_session* session);

// Aborts the transaction, if there is one. It needs no memory.
void mvcckit_session_abort(mvcckit_session* session);

// Ends a validated transaction whose fate only recovery can decide, as after a failed flush. SSI
// then refuses every transaction that could depend on it.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_leave_in_doubt(mvcckit_session* session);

// Writes what `mvcckit_session_recover` needs of a validated transaction to `record`, and sets
// `*bytes` to its size. Fails with MVCCKIT_TOO_SMALL if `room` is less, and then sets only
// `*bytes`.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_prepared_record(mvcckit_session* session,
                                                               char* record, size_t room,
                                                               size_t* bytes);

// Restores a validated transaction after a restart, before any transaction begins on the new SSI.
// Fails with MVCCKIT_BAD_RECORD if the record is damaged or recovered already, and with
// MVCCKIT_WRONG_VERSION if it has another format.
MVCCKIT_CHECKED mvcckit_status mvcckit_session_recover(mvcckit_session* session, const char* record,
                                                       size_t bytes);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

#define mvcckit_session_missed(session, writer, relation) \
  mvcckit_session_missed(session, MVCCKIT_INTERNAL_WIDE(writer), relation)
#define mvcckit_session_add_xid(session, xid) \
  mvcckit_session_add_xid(session, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_session_roll_back_to(session, xid) \
  mvcckit_session_roll_back_to(session, MVCCKIT_INTERNAL_WIDE(xid))

#endif

#endif  // MVCCKIT_C_SSI_H_
