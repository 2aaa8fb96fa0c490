// For the verifying server: it checks each lookup and each snapshot of examples/postgres against
// PostgreSQL's own, and panics if they differ. Each backend logs at its end what it has checked.
//
// MVCCKIT_FAULT in the environment plants a fault: `lookup` or `reuse` a rare wrong answer, `pin` a
// stale xmin that stays after a failed reuse, and `split` a page split that SSI is not told of.

#include "postgres.h"

#include <sched.h>

#include "mvcckit/c_ssi.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/snapmgr.h"

// The glue is compiled with these names for its own functions.
Snapshot our_snapshot(Snapshot snapshot);
bool our_lookup(TransactionId xid, Snapshot snapshot);

Snapshot __real_GetSnapshotData(Snapshot snapshot);
bool __real_XidInMVCCSnapshot(TransactionId xid, Snapshot snapshot);
bool __real_mvcckit_flat32_had_finished(const mvcckit_flat32* flat, uint32_t xid);
bool __real_mvcckit_repin32(const uint64_t* count, uint64_t then, uint32_t* pin, uint32_t xmin);
mvcckit_status __real_mvcckit_ssi_split_page(mvcckit_ssi* ssi, uint64_t relation, uint64_t from,
                                             uint64_t to);

static long lookups, overflowed, wrapped, reuses, raced;

static void report(int status, Datum unused) {
  (void)status, (void)unused;
  elog(LOG, "verified: lookups=%ld overflowed=%ld wrapped=%ld reuses=%ld raced=%ld", lookups,
       overflowed, wrapped, reuses, raced);
}

static bool has_fault(const char* name) {
  const char* const planted = getenv("MVCCKIT_FAULT");
  return planted != NULL && strcmp(planted, name) == 0;
}

bool __wrap_mvcckit_flat32_had_finished(const mvcckit_flat32* flat, uint32_t xid) {
  if (++lookups % 1000 == 0 && has_fault("lookup")) return true;
  return __real_mvcckit_flat32_had_finished(flat, xid);
}

bool __wrap_mvcckit_repin32(const uint64_t* count, uint64_t then, uint32_t* pin, uint32_t xmin) {
  const bool is_faulty = reuses % 100 == 99 && then != 0 && has_fault("reuse");
  const bool reused = __real_mvcckit_repin32(is_faulty ? &then : count, then, pin, xmin);
  reuses += reused;
  if (!reused && *pin == 0 && has_fault("pin")) *pin = xmin;
  return reused;
}

mvcckit_status __wrap_mvcckit_ssi_split_page(mvcckit_ssi* ssi, uint64_t relation, uint64_t from,
                                             uint64_t to) {
  return has_fault("split") ? MVCCKIT_OK : __real_mvcckit_ssi_split_page(ssi, relation, from, to);
}

bool __wrap_XidInMVCCSnapshot(TransactionId xid, Snapshot snapshot) {
  const long before = lookups;
  const bool ours = our_lookup(xid, snapshot);
  if (ours != __real_XidInMVCCSnapshot(xid, snapshot)) elog(PANIC, "wrong lookup of xid %u", xid);
  overflowed += lookups != before && snapshot->suboverflowed;
  wrapped += lookups != before && snapshot->xmax < snapshot->xmin;
  return ours;
}

static bool lists_only_what_runs_in(Snapshot listing, Snapshot other) {
  for (uint32 i = 0; i < listing->xcnt; ++i) {
    if (!__real_XidInMVCCSnapshot(listing->xip[i], other)) return false;
  }
  // An overflowed snapshot asks for a subxid's parent, which is recorded only after it is listed.
  if (listing->suboverflowed || other->suboverflowed) return true;
  for (int i = 0; i < listing->subxcnt; ++i) {
    if (!__real_XidInMVCCSnapshot(listing->subxip[i], other)) return false;
  }
  return true;
}

Snapshot __wrap_GetSnapshotData(Snapshot snapshot) {
  static SnapshotData fresh;
  static bool reports;
  if (!reports) before_shmem_exit(report, 0);
  reports = true;

  LWLockAcquire(ProcArrayLock, LW_SHARED);
  const uint64 completions = TransamVariables->xactCompletionCount;
  LWLockRelease(ProcArrayLock);
  const bool was_current = snapshot->snapXactCompletionCount == completions;
  if (was_current && reuses % 64 == 0) sched_yield();  // So that a commit comes in between.
  const long before = reuses;
  our_snapshot(snapshot);
  if (reuses == before) {
    raced += was_current;
    return snapshot;
  }

  if (snapshot->snapXactCompletionCount < completions)
    elog(PANIC, "wrong reuse: it missed a commit");
  if (!TransactionIdIsValid(MyProc->xmin) || TransactionIdFollows(MyProc->xmin, snapshot->xmin)) {
    elog(PANIC, "wrong reuse: the pin does not cover it");
  }
  fresh.snapXactCompletionCount = 0;
  __real_GetSnapshotData(&fresh);
  RecentXmin = snapshot->xmin;
  // After a commit in between, the new snapshot may have more finished xids, but never fewer.
  const bool is_same_instant = fresh.snapXactCompletionCount == snapshot->snapXactCompletionCount;
  if (!lists_only_what_runs_in(&fresh, snapshot) ||
      (is_same_instant && (fresh.xmin != snapshot->xmin || fresh.xmax != snapshot->xmax ||
                           !lists_only_what_runs_in(snapshot, &fresh)))) {
    elog(PANIC, "wrong reuse: a new snapshot differs");
  }
  return snapshot;
}
