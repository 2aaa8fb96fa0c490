// The C interface: a table, and a flat snapshot for an engine that keeps its own table.

#include <stdio.h>
#include <stdlib.h>

#include "mvcckit/c_api.h"

static void check(mvcckit_status status) {
  if (status == MVCCKIT_OK) return;
  fprintf(stderr, "%s\n", mvcckit_message());
  abort();
}

static bool ask_a_flat_snapshot(uint32_t xid) {
  const uint32_t running[] = {103, 100};
  const size_t bytes = mvcckit_flat32_bytes_for(2);
  mvcckit_flat32* flat = malloc(bytes);  // Or from an arena, or on the stack.
  check(mvcckit_flat32_create(flat, bytes, 100, 105, running, 2, NULL, 0));
  const bool finished = mvcckit_flat32_had_finished(flat, xid);
  free(flat);
  return finished;
}

static bool ask_a_table(void) {
  size_t bytes = 0;
  check(mvcckit_table_bytes(NULL, &bytes));
  void* memory = aligned_alloc(MVCCKIT_SHARED_ALIGNMENT, bytes);  // Or shared memory.
  mvcckit_table* table = NULL;
  mvcckit_reader* reader = NULL;
  check(mvcckit_table_create(memory, bytes, NULL, &table));
  check(mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &reader));

  uint64_t xid = 0;
  mvcckit_snapshot* snapshot = NULL;
  check(mvcckit_table_begin(table, MVCCKIT_NO_OWNER, &xid));
  check(mvcckit_table_finish(table, &xid, 1, NULL));
  check(mvcckit_reader_snapshot(reader, &snapshot));
  const bool finished = mvcckit_snapshot_had_finished(snapshot, xid);
  mvcckit_snapshot_release(snapshot);

  mvcckit_reader_close(reader);
  mvcckit_table_close(table);
  free(memory);
  return finished;
}

int main(void) {
  printf("%d %d\n", ask_a_flat_snapshot(103), ask_a_table());  // 0 1
  return 0;
}
