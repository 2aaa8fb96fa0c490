// The assertions of the tests in C, and memory for their parts.

#ifndef MVCCKIT_TESTS_C_CHECK_H_
#define MVCCKIT_TESTS_C_CHECK_H_

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mvcckit/c_api.h"

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == MVCCKIT_OK)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(mvcckit_message(), text))

static inline void check(bool holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last message: %s)\n", line, condition, mvcckit_message());
  _exit(1);
}

static inline void wait_for(pid_t child) {
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// A child of `fork` shares it.
static inline void* shared_memory(size_t bytes) {
  void* const memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static inline mvcckit_table* small_table(bool with_csns) {
  const mvcckit_table_options options = {
      .with_csns = with_csns, .max_readers = 3, .max_running = 8};
  size_t bytes = 0;
  mvcckit_table* table = NULL;
  OK(mvcckit_table_bytes(&options, &bytes));
  OK(mvcckit_table_create(shared_memory(bytes), bytes, &options, &table));
  return table;
}

static inline uint64_t begin(mvcckit_table* table) {
  uint64_t xid = 0;
  OK(mvcckit_table_begin(table, MVCCKIT_NO_OWNER, &xid));
  return xid;
}

static inline void finish(mvcckit_table* table, uint64_t xid) {
  OK(mvcckit_table_finish(table, &xid, 1, NULL));
}

#endif  // MVCCKIT_TESTS_C_CHECK_H_
