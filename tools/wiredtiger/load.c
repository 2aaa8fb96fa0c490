// Two threads each read 4 rows, update 1 and commit, with no log, beside other sessions. It prints
// the threads' CPU time in nanoseconds for each transaction. Only `work` is to be measured.
//
// usage: load TRANSACTIONS ROWS SESSION_MAX IDLE WRITING OLD_SNAPSHOTS

#include <pthread.h>
#include <time.h>

#include "tools/wiredtiger/engine.h"

enum { THREADS = 2 };
static const char* const URI = "table:rows";

static uint64_t transactions, rows;

typedef struct {
  WT_CURSOR* cursor;
  uint64_t seed;
  double nanoseconds;
} Worker;

static double cpu_time(void) {
  struct timespec time;
  CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time));
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void* work(void* argument) {
  Worker* const worker = argument;
  WT_SESSION* const session = worker->cursor->session;
  uint64_t seed = worker->seed;
  const double start = cpu_time();
  for (uint64_t i = 0, value = 0; i < transactions; ++i) {
    CHECK(session->begin_transaction(session, NULL));
    for (int read = 0; read < 4; ++read) CHECK(get(worker->cursor, below(&seed, rows), &value));
    const int error = put(worker->cursor, below(&seed, rows), value + 1);
    CHECK(error == 0             ? session->commit_transaction(session, NULL)
          : error == WT_ROLLBACK ? session->rollback_transaction(session, NULL)
                                 : error);
  }
  worker->nanoseconds = cpu_time() - start;
  return NULL;
}

// As in a server that has run for a while, the ids are not in the order of the sessions.
static void open_writers(WT_CONNECTION* connection, uint64_t count) {
  WT_SESSION** const sessions = calloc(count + 1, sizeof *sessions);
  CHECK(sessions == NULL);
  for (uint64_t i = 0; i < count; ++i) sessions[i] = new_session(connection);
  for (uint64_t left = count, seed = 0; left > 0; --left) {
    WT_SESSION** const chosen = sessions + below(&seed, left);
    CHECK((*chosen)->begin_transaction(*chosen, NULL));
    CHECK(put(new_cursor(*chosen, URI, NULL), rows + left, 1));
    *chosen = sessions[left - 1];
  }
  free(sessions);
}

int main(int count, char** arguments) {
  if (count != 7) return 2;
  uint64_t numbers[7];
  for (int i = 1; i < count; ++i) numbers[i] = strtoull(arguments[i], NULL, 10);
  transactions = numbers[1], rows = numbers[2];
  char options[96];
  snprintf(options, sizeof options, "create,cache_size=2GB,session_max=%s", arguments[3]);
  WT_CONNECTION* connection = NULL;
  CHECK(wiredtiger_open(".", NULL, options, &connection));
  new_table(new_session(connection), URI, rows);

  for (uint64_t i = 0; i < numbers[4]; ++i) new_session(connection);
  open_writers(connection, numbers[5]);
  for (uint64_t i = 0; i < numbers[6]; ++i) {
    WT_SESSION* const session = new_session(connection);
    CHECK(session->begin_transaction(session, NULL));
  }

  Worker workers[THREADS];
  pthread_t threads[THREADS];
  for (uint64_t i = 0; i < THREADS; ++i)
    workers[i] = (Worker){.cursor = new_cursor(new_session(connection), URI, NULL), .seed = i + 1};
  for (int i = 0; i < THREADS; ++i) CHECK(pthread_create(&threads[i], NULL, work, &workers[i]));
  double nanoseconds = 0;
  for (int i = 0; i < THREADS; ++i) {
    CHECK(pthread_join(threads[i], NULL));
    nanoseconds += workers[i].nanoseconds;
  }
  printf("%f\n", nanoseconds / (double)(THREADS * transactions));
  return 0;
}
