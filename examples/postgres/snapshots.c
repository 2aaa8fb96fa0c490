// PostgreSQL's snapshots on mvcckit: reuse without ProcArrayLock, and lookups in a bitmap.
//
// The linker's --wrap sends the server's calls here, and __real_ names the server's own functions.
// So PostgreSQL's source is unchanged, and its snapshots cannot hold a flat one. Instead each
// snapshot gets a number, which its copies inherit, and the process keeps one flat snapshot for the
// number that was last in demand. An extension's calls bypass --wrap, so this is not safe beside
// one that calls RestoreSnapshot. An engine that can change its source keeps the flat snapshot in
// its own.

#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "mvcckit/c_api.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

// Scanning a list this short is as fast as a bitmap, and a bitmap costs about this many scans.
#ifndef WORTH_A_BITMAP
#define WORTH_A_BITMAP 48
#endif

Snapshot __real_GetSnapshotData(Snapshot snapshot);
Snapshot __real_RestoreSnapshot(char* bytes);
bool __real_XidInMVCCSnapshot(TransactionId xid, Snapshot snapshot);

static mvcckit_flat32* flat;
static size_t flat_bytes;
static uint32 flat_number;

// Only dirty snapshots use `speculativeToken`. Zero is no number, as when the numbers have run out.
static Snapshot give_number(Snapshot snapshot) {
  static uint32 last;
  snapshot->speculativeToken = last < PG_UINT32_MAX ? ++last : 0;
  return snapshot;
}

Snapshot __wrap_RestoreSnapshot(char* bytes) { return give_number(__real_RestoreSnapshot(bytes)); }

Snapshot __wrap_GetSnapshotData(Snapshot snapshot) {
  // The server's count starts at 1, and it invalidates a snapshot by setting that one's to zero.
  if (!mvcckit_repin32(&TransamVariables->xactCompletionCount, snapshot->snapXactCompletionCount,
                       &MyProc->xmin, snapshot->xmin)) {
    return give_number(__real_GetSnapshotData(snapshot));
  }
  TransactionXmin = MyProc->xmin;
  RecentXmin = snapshot->xmin;
  snapshot->curcid = GetCurrentCommandId(false);
  snapshot->active_count = snapshot->regd_count = 0;
  snapshot->copied = false;
  return give_number(snapshot);  // A new one, since an import overwrites what this returns.
}

static bool is_flat(Snapshot snapshot) {
  return snapshot->speculativeToken == flat_number && flat_number != 0;
}

// Puts `snapshot` into `flat` once it has been asked often enough, and returns whether it did.
static bool flatten(Snapshot snapshot) {
  static uint32 asked_number;
  static int asked;
  // A standby keeps every xid among the subxids. Otherwise an overflow has spoiled that list.
  const bool has_subxids = snapshot->takenDuringRecovery || !snapshot->suboverflowed;
  const size_t subxids = has_subxids ? (size_t)snapshot->subxcnt : 0;
  if (snapshot->xcnt + subxids < WORTH_A_BITMAP || snapshot->speculativeToken == 0) return false;
  asked = snapshot->speculativeToken == asked_number ? asked + 1 : 0;
  asked_number = snapshot->speculativeToken;
  if (asked < WORTH_A_BITMAP) return false;

  const size_t bytes = mvcckit_flat32_bytes_for(snapshot->xcnt + subxids);
  if (bytes > flat_bytes) {
    flat =
        flat != NULL ? repalloc(flat, 2 * bytes) : MemoryContextAlloc(TopMemoryContext, 2 * bytes);
    flat_bytes = 2 * bytes;
  }
  if (mvcckit_flat32_create(flat, flat_bytes, snapshot->xmin, snapshot->xmax, snapshot->xip,
                            snapshot->xcnt, snapshot->subxip, subxids) != MVCCKIT_OK) {
    elog(ERROR, "mvcckit: %s", mvcckit_message());
  }
  flat_number = snapshot->speculativeToken;
  return true;
}

static pg_noinline bool is_running(TransactionId xid, Snapshot snapshot) {
  if (!is_flat(snapshot) && !flatten(snapshot)) return __real_XidInMVCCSnapshot(xid, snapshot);
  if (snapshot->suboverflowed) xid = SubTransGetTopmostTransaction(xid);
  return !mvcckit_flat32_had_finished(flat, xid);
}

bool __wrap_XidInMVCCSnapshot(TransactionId xid, Snapshot snapshot) {
  if (!TransactionIdIsNormal(xid) || NormalTransactionIdPrecedes(xid, snapshot->xmin)) return false;
  if (is_flat(snapshot) && !snapshot->suboverflowed) return !mvcckit_flat32_had_finished(flat, xid);
  return !NormalTransactionIdPrecedes(xid, snapshot->xmax) || is_running(xid, snapshot);
}
