// PostgreSQL's queue of cache invalidations on mvcckit's ring. It is linked in place of the
// server's sinvaladt.o, and has that file's functions. A process's owner number is its ProcNumber.

#include "postgres.h"

#include "miscadmin.h"
#include "mvcckit/c_api.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procsignal.h"
#include "storage/shmem.h"
#include "storage/sinvaladt.h"

enum { CAPACITY = 4096, CHECK_LAGGARDS_EVERY = CAPACITY / 16 };

static mvcckit_ring* ring;              // Every backend inherits the postmaster's view.
static mvcckit_subscriber* subscriber;  // Null in a process that only sends.

// The replaced file also numbers each process slot's transactions, from one process to the next.
static LocalTransactionId* last_lxids;
static LocalTransactionId last_lxid;

static size_t slots(void) { return (size_t)MaxBackends + NUM_AUXILIARY_PROCS; }

static void check(mvcckit_status status) {
  if (status != MVCCKIT_OK) elog(FATAL, "mvcckit: %s", mvcckit_message());
}

static mvcckit_ring_options options(void) {
  return (mvcckit_ring_options){sizeof(SharedInvalidationMessage), CAPACITY, slots()};
}

static size_t ring_bytes(void) {
  const mvcckit_ring_options wanted = options();
  size_t bytes = 0;
  check(mvcckit_ring_bytes(&wanted, &bytes));
  return bytes;
}

Size SInvalShmemSize(void) { return ring_bytes() + slots() * sizeof(LocalTransactionId); }

// It runs again when the postmaster starts over after a crash.
void CreateSharedInvalidationState(void) {
  const mvcckit_ring_options wanted = options();
  bool found = false;
  char* const memory = ShmemInitStruct("mvcckit ring", SInvalShmemSize(), &found);
  last_lxids = (LocalTransactionId*)(memory + ring_bytes());
  memset(last_lxids, 0, slots() * sizeof(LocalTransactionId));
  mvcckit_ring_close(ring);
  check(mvcckit_ring_create(memory, ring_bytes(), &wanted, &ring));
}

static void leave(int status, Datum unused) {
  (void)status, (void)unused;
  last_lxids[MyProcNumber] = last_lxid;
  mvcckit_subscriber_close(subscriber);
  subscriber = NULL;
}

void SharedInvalBackendInit(bool sendOnly) {
  last_lxid = last_lxids[MyProcNumber];
  if (!sendOnly) check(mvcckit_subscriber_open(ring, (uint64)MyProcNumber, &subscriber));
  on_shmem_exit(leave, 0);
}

LocalTransactionId GetNextLocalTransactionId(void) {
  if (++last_lxid == InvalidLocalTransactionId) ++last_lxid;
  return last_lxid;
}

// A backend that has been woken calls this once it has caught up, and so wakes the next.
void SICleanupQueue(bool callerHasWriteLock, int minFree) {
  (void)callerHasWriteLock, (void)minFree;
  uint64 laggard = 0;
  if (!mvcckit_ring_wake_laggard(ring, CAPACITY / 2, &laggard)) return;
  const pid_t pid =
      ((volatile PGPROC*)GetPGProcByNumber(laggard))->pid;  // Zero if it has just left.
  if (pid != 0) SendProcSignal(pid, PROCSIG_CATCHUP_INTERRUPT, (ProcNumber)laggard);
}

void SIInsertDataEntries(const SharedInvalidationMessage* data, int n) {
  const uint64 position = mvcckit_ring_publish(ring, data, (size_t)n);
  if (position % CHECK_LAGGARDS_EVERY < (uint64)n) SICleanupQueue(false, 0);
}

int SIGetDataEntries(SharedInvalidationMessage* data, int datasize) {
  size_t count = 0;
  if (subscriber == NULL) return 0;
  const mvcckit_status status = mvcckit_subscriber_poll(subscriber, data, (size_t)datasize, &count);
  if (status == MVCCKIT_RESET) return -1;
  check(status);
  return (int)count;
}

void SIResetAll(void) { mvcckit_ring_reset_subscribers(ring); }
