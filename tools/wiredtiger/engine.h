// What the programs that drive WiredTiger share. Each runs in an empty folder, which becomes its
// database, and is linked with either build. Tables have 64-bit keys and values.

#ifndef MVCCKIT_TOOLS_WIREDTIGER_ENGINE_H_
#define MVCCKIT_TOOLS_WIREDTIGER_ENGINE_H_

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <wiredtiger.h>

#define CHECK(call) check(call, #call)

static inline void check(int error, const char* call) {
  if (error == 0) return;
  fprintf(stderr, "%s: %s\n", call, wiredtiger_strerror(error));
  exit(1);
}

static inline uint64_t below(uint64_t* seed, uint64_t limit) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return (*seed >> 33) % limit;
}

static inline WT_SESSION* new_session(WT_CONNECTION* connection) {
  WT_SESSION* session = NULL;
  CHECK(connection->open_session(connection, NULL, "isolation=snapshot", &session));
  return session;
}

static inline WT_CURSOR* new_cursor(WT_SESSION* session, const char* uri, const char* options) {
  WT_CURSOR* cursor = NULL;
  CHECK(session->open_cursor(session, uri, NULL, options, &cursor));
  return cursor;
}

static inline int put(WT_CURSOR* cursor, uint64_t key, uint64_t value) {
  cursor->set_key(cursor, key);
  cursor->set_value(cursor, value);
  return cursor->update(cursor);
}

static inline int get(WT_CURSOR* cursor, uint64_t key, uint64_t* value) {
  cursor->set_key(cursor, key);
  const int error = cursor->search(cursor);
  return error != 0 ? error : cursor->get_value(cursor, value);
}

// Its rows have the value 1, and the log leaves it out. Either build would sleep in each call on a
// page that has outgrown its limit and that an open transaction keeps from eviction.
static inline WT_CURSOR* new_table(WT_SESSION* session, const char* uri, uint64_t rows) {
  CHECK(session->create(session, uri,
                        "key_format=Q,value_format=Q,log=(enabled=false),memory_page_max=128MB"));
  WT_CURSOR* const cursor = new_cursor(session, uri, NULL);
  for (uint64_t key = 0; key < rows; ++key) CHECK(put(cursor, key, 1));
  CHECK(cursor->reset(cursor));
  return cursor;
}

// Adds up the values in the table's last checkpoint.
static inline uint64_t checkpointed_sum(WT_SESSION* session, const char* uri) {
  WT_CURSOR* const cursor = new_cursor(session, uri, "checkpoint=WiredTigerCheckpoint");
  uint64_t sum = 0;
  for (uint64_t value = 0; cursor->next(cursor) == 0; sum += value)
    CHECK(cursor->get_value(cursor, &value));
  CHECK(cursor->close(cursor));
  return sum;
}

#endif  // MVCCKIT_TOOLS_WIREDTIGER_ENGINE_H_
