// Stops a checkpoint of three tables twice, and updates rows meanwhile beside ordinary readers. It
// prints the cache's peak in bytes at each stop. It fails if a reader or the checkpoint then lacks
// a version that it should see.
//
// The first stop is after one table, where the checkpoint has its id and its snapshot. The second
// is at the flush, where it has only its id. The linker's --wrap sends the engine's writes here.

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "tools/wiredtiger/engine.h"

enum { TABLES = 3, ROWS = 1000, UPDATES = 300000 };
static const char* const URIS[] = {"file:first", "file:second", "file:third"};

static _Thread_local bool is_checkpointer;
static int written = -1;  // The table that the checkpoint writes first.
static int writing;       // The second.
static int stops;
static sem_t stopped, resumed;

static int table_of(int file) {
  struct stat open, named;
  CHECK(fstat(file, &open));
  for (int table = 0; table < TABLES; ++table) {
    if (stat(URIS[table] + sizeof "file", &named) == 0 && named.st_ino == open.st_ino) return table;
  }
  return -1;
}

static void stop(void) {
  ++stops;
  sem_post(&stopped);
  sem_wait(&resumed);
}

ssize_t __real_pwrite(int file, const void* bytes, size_t size, off_t offset);

ssize_t __wrap_pwrite(int file, const void* bytes, size_t size, off_t offset) {
  const int table = is_checkpointer && stops == 0 ? table_of(file) : -1;
  if (written == -1) written = table;
  if (table != -1 && table != written) writing = table, stop();
  return __real_pwrite(file, bytes, size, offset);
}

int __wrap_fdatasync(int file) {
  if (is_checkpointer && stops == 1 && table_of(file) != -1) stop();
  return 0;
}

static void* checkpoint(void* connection) {
  WT_SESSION* const session = new_session(connection);
  is_checkpointer = true;
  CHECK(session->checkpoint(session, NULL));
  return NULL;
}

static int64_t cache_size(WT_SESSION* session) {
  WT_CURSOR* const statistics = new_cursor(session, "statistics:", NULL);
  const char *name = NULL, *text = NULL;
  int64_t bytes = 0;
  statistics->set_key(statistics, WT_STAT_CONN_CACHE_BYTES_INUSE);
  CHECK(statistics->search(statistics));
  CHECK(statistics->get_value(statistics, &name, &text, &bytes));
  CHECK(statistics->close(statistics));
  return bytes;
}

// Returns the cache's peak. One of the two readers always has a snapshot.
static int64_t update(WT_CURSOR* cursor, WT_SESSION* readers[2]) {
  int64_t peak = 0;
  for (uint64_t i = 0; i < UPDATES; ++i) {
    WT_SESSION* const reader = readers[i % 2];
    if (i >= 2) CHECK(reader->commit_transaction(reader, NULL));
    CHECK(reader->begin_transaction(reader, NULL));
    CHECK(put(cursor, i % ROWS, 2));
    CHECK(cursor->reset(cursor));
    const int64_t size = i % ROWS == 0 ? cache_size(cursor->session) : 0;
    if (size > peak) peak = size;
  }
  for (int i = 0; i < 2; ++i) CHECK(readers[i]->commit_transaction(readers[i], NULL));
  return peak;
}

// Replaces each row often enough for the engine to clean up, beside a reader of the first versions.
static void update_beside_a_reader(WT_CURSOR* cursor, WT_SESSION* reader) {
  WT_CURSOR* const old = new_cursor(reader, cursor->uri, NULL);
  for (int turn = 0; turn < 2; ++turn) {
    uint64_t before = 0, after = 0;
    CHECK(reader->begin_transaction(reader, NULL));
    CHECK(get(old, 0, &before));
    for (uint64_t i = 0; i < 25 * ROWS; ++i) CHECK(put(cursor, i % ROWS, before + 1 + i));
    CHECK(cursor->reset(cursor));
    CHECK(get(old, 0, &after));
    CHECK(after != before);
    CHECK(reader->commit_transaction(reader, NULL));
  }
}

int main(void) {
  WT_CONNECTION* connection = NULL;
  CHECK(wiredtiger_open(".", NULL, "create,cache_size=2GB,statistics=(fast)", &connection));
  WT_SESSION* const session = new_session(connection);
  WT_SESSION* readers[] = {new_session(connection), new_session(connection)};
  WT_CURSOR* cursors[TABLES];
  for (int table = 0; table < TABLES; ++table)
    cursors[table] = new_table(session, URIS[table], ROWS);
  pthread_t thread;
  CHECK(sem_init(&stopped, 0, 0) | sem_init(&resumed, 0, 0));
  CHECK(pthread_create(&thread, NULL, checkpoint, connection));
  for (int turn = 0; turn < 2; ++turn) {
    sem_wait(&stopped);
    printf("%lld\n", (long long)update(cursors[written], readers));
    // First the table that the checkpoint has yet to reach, and then one that is cleaned up.
    update_beside_a_reader(cursors[turn == 0 ? TABLES - written - writing : written], readers[0]);
    sem_post(&resumed);
  }
  CHECK(pthread_join(thread, NULL));
  for (int table = 0; table < TABLES; ++table)
    CHECK(checkpointed_sum(session, URIS[table]) != ROWS);
  CHECK(connection->close(connection, NULL));
  return 0;
}
