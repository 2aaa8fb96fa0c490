// PostgreSQL's serializable transactions on mvcckit's SSI. It is linked in place of the server's
// predicate.o, and has the functions of that file which the server calls.
//
// A key is a tuple's place in its heap, and a session's owner is its process's ProcNumber. A worker
// of an Ssi is a thread, and the server's parallel workers are processes. So the linker's --wrap
// keeps those from a transaction that SSI still follows, and its leader does all the work.

#include "postgres.h"

#include "access/parallel.h"
#include "access/slru.h"
#include "access/twophase.h"
#include "access/twophase_rmgr.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "mvcckit/c_ssi.h"
#include "storage/ipc.h"
#include "storage/predicate.h"
#include "storage/predicate_internals.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/guc_hooks.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

// The server's settings. The first sizes the lock table, and SSI has its own defaults for the
// others.
int max_predicate_locks_per_xact, max_predicate_locks_per_relation, max_predicate_locks_per_page;

enum { BYTES_PER_LOCK = 300 };  // About what the server's own tables take.
#define NO_KEY 0                // No tuple has the offset zero.

// What other processes may ask about a backend's transaction.
typedef struct {
  _Alignas(PG_CACHE_LINE_SIZE) mvcckit_start exported;
  pg_atomic_uint64 may_write_since;  // Both are counts of `waits`, or zero.
  pg_atomic_uint64 waits_since;
} Backend;

typedef struct {
  pg_atomic_uint64 waits;  // One more than the snapshots that deferrable transactions have taken.
  size_t prepared;         // SerializableXactHashLock guards these two, and each reclaim.
  uint64 prepared_xids[];
} Shared;

// Every backend inherits these from the postmaster.
static mvcckit_ssi* ssi;
static Backend* backends;
static Shared* shared;

static mvcckit_session* session;
static struct {
  bool is_open, is_read_only, is_followed;  // A safe transaction is open, and not followed.
  uint64 xid;                               // Zero until it has written.
  uint64 recent_xid;                        // Zero until it is needed.
  Oid locked_relation;                      // One that needs no further lock.
} mine;

static void check(mvcckit_status status) {
  if (unlikely(status != MVCCKIT_OK)) elog(ERROR, "mvcckit: %s", mvcckit_message());
}

// Clients know a refusal by these words.
static void check_refusal(mvcckit_status status, const char* when) {
  if (likely(status != MVCCKIT_REFUSED)) {
    check(status);
    return;
  }
  ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
          errmsg("could not serialize access due to read/write dependencies among transactions"),
          errdetail_internal("Reason code: Canceled on %s.", when),
          errdetail_log("mvcckit: %s", mvcckit_message()),
          errhint("The transaction might succeed if retried."));
}

// ---- Shared memory, and the process's session.

static mvcckit_ssi_options options(void) {
  const size_t sessions = (size_t)MaxBackends + (size_t)max_prepared_xacts + 1;
  return (mvcckit_ssi_options){
      .max_sessions = sessions,
      .memory_budget = sessions * (size_t)max_predicate_locks_per_xact * BYTES_PER_LOCK};
}

static size_t ssi_bytes(void) {
  const mvcckit_ssi_options wanted = options();
  size_t bytes = 0;
  check(mvcckit_ssi_bytes(&wanted, &bytes));
  return bytes;
}

Size PredicateLockShmemSize(void) {
  return ssi_bytes() + (size_t)MaxBackends * sizeof(Backend) + sizeof(Shared) +
         (size_t)max_prepared_xacts * sizeof(uint64);
}

// It runs again when the postmaster starts over after a crash.
void InitPredicateLocks(void) {
  const mvcckit_ssi_options wanted = options();
  bool found = false;
  char* const memory = ShmemInitStruct("mvcckit SSI", PredicateLockShmemSize(), &found);
  backends = (Backend*)(memory + ssi_bytes());
  shared = (Shared*)(backends + MaxBackends);
  memset(backends, 0, PredicateLockShmemSize() - ssi_bytes());
  pg_atomic_init_u64(&shared->waits, 1);
  mvcckit_ssi_close(ssi);
  check(mvcckit_ssi_create(memory, ssi_bytes(), &wanted, &ssi));
}

static void close_session(int status, Datum unused) {
  (void)status, (void)unused;
  mvcckit_session_close(session);
  session = NULL;
}

static void open_session(void) {
  static bool closes_at_exit;
  if (session != NULL) return;
  if (!closes_at_exit) on_shmem_exit(close_session, 0);
  closes_at_exit = true;
  check(mvcckit_session_open(ssi, (uint64)MyProcNumber, &session));
}

// ---- Beginning.

static void open_transaction(void) {
  open_session();
  mine.is_open = mine.is_followed = true;
  mine.is_read_only = XactReadOnly;
  if (XactReadOnly) return;
  pg_atomic_write_u64(&backends[MyProcNumber].may_write_since, pg_atomic_read_u64(&shared->waits));
}

static void look_for_safety(void) {
  bool is_safe = false;
  if (mine.is_read_only) check(mvcckit_session_is_safe(session, &is_safe));
  mine.is_followed = !is_safe;
}

static Snapshot begin(Snapshot snapshot) {
  ReleasePredicateLocks(false, false);  // A savepoint may have caught an error in an earlier try.
  open_transaction();
  check(mvcckit_session_begin(session, &(mvcckit_begin_options){XactReadOnly, true}));
  snapshot = GetSnapshotData(snapshot);
  check(mvcckit_session_took_snapshot(session, NULL));
  look_for_safety();
  return snapshot;
}

// False if the snapshot has turned out to be unsafe, which ends SSI's transaction.
static bool await_safe(void) {
  pg_atomic_write_u64(&backends[MyProcNumber].waits_since,
                      pg_atomic_fetch_add_u64(&shared->waits, 1));
  for (bool is_safe = false;;) {
    CHECK_FOR_INTERRUPTS();
    pgstat_report_wait_start(WAIT_EVENT_SAFE_SNAPSHOT);
    const mvcckit_status status = mvcckit_session_await_safe(session, 0.02, &is_safe);
    pgstat_report_wait_end();
    if (status != MVCCKIT_REFUSED) check(status);
    if (status == MVCCKIT_OK && !is_safe) continue;
    pg_atomic_write_u64(&backends[MyProcNumber].waits_since, 0);
    mine.is_followed = false;
    return is_safe;
  }
}

Snapshot GetSerializableTransactionSnapshot(Snapshot snapshot) {
  if (RecoveryInProgress()) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("a standby has no serializable transactions"));
  }
  do {
    snapshot = begin(snapshot);
  } while (XactReadOnly && XactDeferrable && mine.is_followed && !await_safe());
  return snapshot;
}

int GetSafeSnapshotBlockingPids(int blocked_pid, int* output, int output_size) {
  const PGPROC* const blocked = BackendPidGetProc(blocked_pid);
  if (blocked == NULL) return 0;
  const uint64 waits_since =
      pg_atomic_read_u64(&backends[GetNumberFromPGProc(blocked)].waits_since);
  int count = 0;
  for (int i = 0; i < MaxBackends && count < output_size; ++i) {
    const uint64 since = pg_atomic_read_u64(&backends[i].may_write_since);
    if (since != 0 && since <= waits_since) output[count++] = GetPGProcByNumber(i)->pid;
  }
  return count;
}

Datum __real_pg_export_snapshot(PG_FUNCTION_ARGS);

Datum __wrap_pg_export_snapshot(PG_FUNCTION_ARGS) {
  if (mine.is_open) check(mvcckit_session_export_start(session, &backends[MyProcNumber].exported));
  return __real_pg_export_snapshot(fcinfo);
}

void SetSerializableTransactionSnapshot(Snapshot snapshot, VirtualTransactionId* source, int pid) {
  if (IsParallelWorker()) return;
  if (XactReadOnly && XactDeferrable) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("a deferrable transaction takes its own snapshot"));
  }
  // The copy is whole if the exporter still runs afterwards.
  const bool is_backend = source->procNumber >= 0 && source->procNumber < MaxBackends;
  const mvcckit_start start = backends[is_backend ? source->procNumber : 0].exported;
  if (!is_backend || !ProcArrayInstallImportedXmin(snapshot->xmin, source)) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the transaction of process %d, which exported the snapshot, has ended", pid));
  }
  open_session();
  check(mvcckit_session_begin_at(session, &start, XactReadOnly));
  open_transaction();
}

// ---- Reads and writes.

static bool is_shared(Relation relation) {
  return relation->rd_id >= FirstUnpinnedObjectId && !RelationUsesLocalBuffers(relation);
}

static bool follows_read(Relation relation, Snapshot snapshot) {
  return mine.is_followed && IsMVCCSnapshot(snapshot) && is_shared(relation);
}

static bool needs_lock(Relation relation, Snapshot snapshot) {
  return relation->rd_id != mine.locked_relation && follows_read(relation, snapshot);
}

static uint64 id_of(Oid relation) { return (uint64)MyDatabaseId << 32 | relation; }

static uint64 key_of(ItemPointer place) {
  return (uint64)ItemPointerGetBlockNumber(place) << 16 | ItemPointerGetOffsetNumber(place);
}

static uint64 widened(TransactionId xid) {
  if (mine.recent_xid == 0) mine.recent_xid = U64FromFullTransactionId(ReadNextFullTransactionId());
  return mvcckit_widen_xid(xid, mine.recent_xid);
}

void PredicateLockRelation(Relation relation, Snapshot snapshot) {
  if (!needs_lock(relation, snapshot)) return;
  check(mvcckit_session_lock_relation(session, id_of(relation->rd_id)));
  mine.locked_relation = relation->rd_id;
  look_for_safety();
}

void PredicateLockPage(Relation relation, BlockNumber page, Snapshot snapshot) {
  if (!needs_lock(relation, snapshot)) return;
  check(mvcckit_session_lock_page(session, id_of(relation->rd_id), page));
  look_for_safety();
}

static pg_noinline void lock_tuple(Relation relation, ItemPointer place, TransactionId writer) {
  bool has_relation = false;
  if (TransactionIdIsCurrentTransactionId(writer)) return;  // Nobody else can replace it.
  check(mvcckit_session_lock_tuple(session, id_of(relation->rd_id), key_of(place),
                                   ItemPointerGetBlockNumber(place), &has_relation));
  if (has_relation) mine.locked_relation = relation->rd_id;
}

void PredicateLockTID(Relation relation, ItemPointer place, Snapshot snapshot, TransactionId xid) {
  if (needs_lock(relation, snapshot)) lock_tuple(relation, place, xid);
}

bool CheckForSerializableConflictOutNeeded(Relation relation, Snapshot snapshot) {
  return follows_read(relation, snapshot);
}

// The server also passes writers that the transaction's snapshot includes, and its own xid.
void CheckForSerializableConflictOut(Relation relation, TransactionId xid, Snapshot snapshot) {
  if (!follows_read(relation, snapshot) || xid == GetTopTransactionIdIfAny()) return;
  if (!XidInMVCCSnapshot(xid, GetTransactionSnapshot())) return;
  check_refusal(mvcckit_session_missed(session, widened(xid), id_of(relation->rd_id)),
                "conflict out to a pivot, during read");
}

// The server reports a write before a reader can find it, so the xid can wait until then. A
// transaction that only locks rows or changes the catalog then counts as a reader.
static bool follows_write(Relation relation) {
  if (!mine.is_open || !is_shared(relation)) return false;
  if (mine.is_read_only && !XactReadOnly) {  // The end of a savepoint has made it writable.
    ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
            errmsg("a serializable transaction that was read-only at its snapshot cannot write"));
  }
  if (mine.is_read_only) return false;
  if (mine.xid != 0) return true;
  const uint64 xid = U64FromFullTransactionId(GetTopFullTransactionId());
  check(mvcckit_session_add_xid(session, xid));
  mine.xid = xid;
  return true;
}

// A new tuple has no place and no page yet, and nobody locks InvalidBlockNumber. Without an xid the
// caller is a vacuum, which only moves an index's entries.
void CheckForSerializableConflictIn(Relation relation, ItemPointer place, BlockNumber page) {
  if (!mine.is_open || !TransactionIdIsValid(GetTopTransactionIdIfAny())) return;
  if (!follows_write(relation)) return;
  const uint64 key = place != NULL ? key_of(place) : NO_KEY;
  check_refusal(mvcckit_session_wrote(session, id_of(relation->rd_id), key, page),
                "identification as a pivot, during write");
}

void CheckTableForSerializableConflictIn(Relation relation) {
  if (!follows_write(relation)) return;
  check_refusal(mvcckit_session_wrote_relation(session, id_of(relation->rd_id)),
                "identification as a pivot, during write");
}

char* __real_BuildIndexValueDescription(Relation index, const Datum* values, const bool* are_null);

// The server is about to report a duplicate key. A client that is told of a refusal will retry.
char* __wrap_BuildIndexValueDescription(Relation index, const Datum* values, const bool* are_null) {
  if (mine.xid != 0)
    check_refusal(mvcckit_session_may_validate(session), "identification as a pivot, during write");
  return __real_BuildIndexValueDescription(index, values, are_null);
}

void PredicateLockPageSplit(Relation relation, BlockNumber from, BlockNumber to) {
  if (is_shared(relation)) check(mvcckit_ssi_split_page(ssi, id_of(relation->rd_id), from, to));
}

void PredicateLockPageCombine(Relation relation, BlockNumber from, BlockNumber to) {
  PredicateLockPageSplit(relation, from, to);
}

void TransferPredicateLocksToHeapRelation(Relation relation) {
  const Oid heap = relation->rd_index != NULL ? relation->rd_index->indrelid : relation->rd_id;
  if (is_shared(relation))
    check(mvcckit_ssi_drop_relation(ssi, id_of(relation->rd_id), id_of(heap)));
}

// ---- Ending.

void PreCommit_CheckForSerializationFailure(void) {
  if (!mine.is_open) return;
  check_refusal(mvcckit_session_validate(session),
                "identification as a pivot, during commit attempt");
}

static void forget_transaction(void) {
  pg_atomic_write_u64(&backends[MyProcNumber].may_write_since, 0);
  pg_atomic_write_u64(&backends[MyProcNumber].waits_since, 0);
  memset(&mine, 0, sizeof mine);
}

// The server calls it after the xid has finished.
void ReleasePredicateLocks(bool is_commit, bool is_read_only_safe) {
  (void)is_read_only_safe;  // Only the replaced file set it.
  if (!mine.is_open) return;
  is_commit ? check(mvcckit_session_commit(session)) : mvcckit_session_abort(session);
  forget_transaction();
}

// ---- Two-phase commit. A transaction that has written nothing simply commits in SSI.

// Passes the session's validated transaction to MVCCKIT_LEFT_PREPARED.
static void leave_prepared(uint64 xid) {
  LWLockAcquire(SerializableXactHashLock, LW_EXCLUSIVE);
  shared->prepared_xids[shared->prepared++] = xid;
  check(mvcckit_ssi_reclaim(ssi, (uint64)MyProcNumber, &xid, 1));
  LWLockRelease(SerializableXactHashLock);
  close_session(0, 0);
}

void AtPrepare_PredicateLocks(void) {
  char record[128];  // It has one xid.
  size_t bytes = 0;
  if (mine.xid == 0) return;
  check(mvcckit_session_prepared_record(session, record, sizeof record, &bytes));
  RegisterTwoPhaseRecord(TWOPHASE_RM_PREDICATELOCK_ID, 0, record, (uint32)bytes);
}

// Otherwise ReleasePredicateLocks follows, as for a commit.
void PostPrepare_PredicateLocks(TransactionId xid) {
  (void)xid;
  if (mine.xid == 0) return;
  leave_prepared(mine.xid);
  forget_transaction();
}

void predicatelock_twophase_recover(TransactionId xid, uint16 info, void* record, uint32 bytes) {
  (void)info;
  open_session();
  check(mvcckit_session_recover(session, record, bytes));
  leave_prepared(widened(xid));
}

// SSI takes an abort for a commit here, which can only refuse more.
void PredicateLockTwoPhaseFinish(TransactionId xid, bool is_commit) {
  (void)is_commit;
  LWLockAcquire(SerializableXactHashLock, LW_EXCLUSIVE);
  for (size_t i = 0; i < shared->prepared; ++i) {
    if ((TransactionId)shared->prepared_xids[i] != xid) continue;
    shared->prepared_xids[i] = shared->prepared_xids[--shared->prepared];
    check(mvcckit_ssi_reclaim(ssi, MVCCKIT_LEFT_PREPARED, shared->prepared_xids, shared->prepared));
  }
  LWLockRelease(SerializableXactHashLock);
}

// ---- Parallel workers, and what SSI has no use for.

void __real_LaunchParallelWorkers(ParallelContext* context);

void __wrap_LaunchParallelWorkers(ParallelContext* context) {
  if (mine.is_followed) look_for_safety();
  if (!mine.is_followed) __real_LaunchParallelWorkers(context);
}

SerializableXactHandle ShareSerializableXact(void) { return NULL; }
void AttachSerializableXact(SerializableXactHandle handle) { (void)handle; }
void CheckPointPredicate(void) {}
void RegisterPredicateLockingXid(TransactionId xid) { (void)xid; }

// A lock does not say what it is on, so `pg_locks` lists none.
PredicateLockData* GetPredicateLockStatusData(void) { return palloc0(sizeof(PredicateLockData)); }

bool check_serial_buffers(int* value, void** extra, GucSource source) {
  (void)extra, (void)source;
  return check_slru_buffers("serializable_buffers", value);
}
