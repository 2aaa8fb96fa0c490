// The C interface, from C. A second process attaches to the parts at another address.

#define _GNU_SOURCE

#include "mvcckit/c_api.h"

#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/c/check.h"

enum { LEADER = 1, WORKER = 2 };

// The same bytes, at a new address for each call.
static char* map(int file, size_t bytes) {
  CHECK(ftruncate(file, (off_t)bytes) == 0);
  void* const memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void flat_snapshots_survive_a_copy_and_a_wrap(void) {
  const uint32_t xids[] = {2, UINT32_MAX - 1};
  const uint32_t subxids[] = {4};
  uint64_t memory[128];
  uint64_t copy[128];
  mvcckit_flat32* flat = (mvcckit_flat32*)memory;
  CHECK(mvcckit_flat32_bytes_for(3) <= sizeof memory);
  FAILS(mvcckit_flat32_create(flat, 64, 0, 9, xids, 1, NULL, 0), MVCCKIT_MISUSE, "has 64 bytes");
  FAILS(mvcckit_flat32_create(NULL, 999, 0, 9, NULL, 0, NULL, 0), MVCCKIT_MISUSE, "null");
  FAILS(mvcckit_flat32_create(flat, sizeof memory, 3, 9, xids, 1, NULL, 0), MVCCKIT_MISUSE,
        "running xid 2 precedes xmin 3");
  OK(mvcckit_flat32_create(flat, sizeof memory, UINT32_MAX - 1, 6, xids, 2, subxids, 1));
  memcpy(copy, flat, mvcckit_flat32_size(flat));
  memset(memory, 0, sizeof memory);
  flat = (mvcckit_flat32*)copy;

  uint32_t rows[70];
  uint64_t mask[2];
  for (uint32_t i = 0; i < 70; ++i) rows[i] = i - 3;
  mvcckit_flat32_had_finished_each(flat, rows, 70, mask);
  CHECK(mask[0] == 0x15d && mask[1] == 0);
  CHECK(mvcckit_flat32_had_finished(flat, 3) && !mvcckit_flat32_had_finished(flat, 4));
  CHECK(mvcckit_flat32_had_finished_between(flat, UINT32_MAX, 1) == MVCCKIT_ALL_FINISHED);
  CHECK(mvcckit_flat32_had_finished_between(flat, 6, 9) == MVCCKIT_NONE_FINISHED);
  CHECK(mvcckit_flat32_had_finished_between(flat, 1, 3) == MVCCKIT_ASK_EACH);
  CHECK(mvcckit_flat32_had_finished_between(flat, 9, 6) == MVCCKIT_ASK_EACH);
}

static void flat_snapshots_have_64_bits_too(void) {
  const uint64_t base = UINT64_C(1) << 32;
  const uint64_t xids[] = {base + 1, 1, base + 9};
  uint64_t memory[128];
  uint64_t mask = 0;
  mvcckit_flat64* const flat = (mvcckit_flat64*)memory;
  OK(mvcckit_flat64_create(flat, mvcckit_flat64_bytes_for(1), base, base + 5, xids, 1, NULL, 0));
  CHECK(mvcckit_flat64_size(flat) < mvcckit_flat64_bytes_for(1));
  CHECK(!mvcckit_flat64_had_finished(flat, mvcckit_widen_xid(1, base)));
  mvcckit_flat64_had_finished_each(flat, xids, 3, &mask);
  CHECK(mask == 2);
  CHECK(mvcckit_flat64_had_finished_between(flat, base + 2, base + 4) == MVCCKIT_ALL_FINISHED);
}

static void repin_pins_only_a_current_snapshot(void) {
  const uint64_t completions = 7;
  uint32_t pin = 0;
  uint64_t wide_pin = 0;
  CHECK(!mvcckit_repin32(&completions, 6, &pin, 100) && pin == 0);
  CHECK(!mvcckit_repin32(&completions, 7, &pin, 0));
  CHECK(mvcckit_repin32(&completions, 7, &pin, 100) && pin == 100);
  CHECK(mvcckit_repin32(&completions, 7, &pin, 120) && pin == 100);
  CHECK(!mvcckit_repin32(&completions, 6, &pin, 120) && pin == 100);
  CHECK(mvcckit_repin64(&completions, 7, &wide_pin, UINT64_C(1) << 40) && wide_pin >> 40 == 1);
}

// It commits one transaction, and dies with a snapshot and another transaction.
static void work_on_table(int file, size_t bytes, const mvcckit_table_options* options,
                          mvcckit_reader* inherited) {
  static mvcckit_table* table;
  static mvcckit_reader* reader;
  mvcckit_snapshot* snapshot = NULL;
  uint64_t xid = 0;
  FAILS(mvcckit_reader_snapshot(inherited, &snapshot), MVCCKIT_MISUSE, "in a child");
  mvcckit_reader_close(inherited);
  OK(mvcckit_table_attach(map(file, bytes), bytes, options, &table));
  OK(mvcckit_reader_open(table, WORKER, &reader));
  OK(mvcckit_reader_snapshot(reader, &snapshot));
  OK(mvcckit_table_begin(table, WORKER, &xid));
  OK(mvcckit_table_finish(table, &xid, 1, NULL));
  OK(mvcckit_table_begin(table, WORKER, &xid));
  _exit(0);
}

static void two_processes_share_a_table(bool with_csns) {
  const uint64_t no_csn = 0;
  const uint64_t prepared = 5;
  const mvcckit_table_options options = {with_csns, 2, 2, 10, &prepared, 1, &no_csn};
  const int file = memfd_create("table", 0);
  size_t bytes = 0;
  mvcckit_table* table = NULL;
  mvcckit_reader* reader = NULL;
  mvcckit_snapshot* before = NULL;
  mvcckit_snapshot* after = NULL;
  uint64_t number = 0;
  uint64_t csn = 99;
  OK(mvcckit_table_bytes(&options, &bytes));
  OK(mvcckit_table_create(map(file, bytes), bytes, &options, &table));
  OK(mvcckit_reader_open(table, LEADER, &reader));
  OK(mvcckit_reader_snapshot(reader, &before));

  const pid_t child = fork();
  if (child == 0) work_on_table(file, bytes, &options, reader);
  wait_for(child);

  mvcckit_reader* third = NULL;
  FAILS(mvcckit_reader_open(table, LEADER, &third), MVCCKIT_FULL, "max_readers");
  FAILS(mvcckit_table_begin(table, LEADER, &number), MVCCKIT_FULL, "max_running is 2");
  OK(mvcckit_table_finish(table, &prepared, 1, &csn));
  FAILS(mvcckit_table_finish(table, &prepared, 1, NULL), MVCCKIT_MISUSE, "5");
  CHECK((csn != 0) == with_csns && mvcckit_table_csn_of(table, prepared) == csn);
  OK(mvcckit_reader_snapshot(reader, &after));
  CHECK(!mvcckit_snapshot_had_finished(before, 10) && mvcckit_snapshot_had_finished(after, 10));
  CHECK(mvcckit_snapshot_xmin(before) == 5 && mvcckit_snapshot_xmax(after) == 11);
  CHECK(mvcckit_snapshot_had_finished_between(after, 1, 10) == MVCCKIT_ALL_FINISHED);
  mvcckit_snapshot_had_finished_each(before, (const uint64_t[]){5, 6, 10}, 3, &number);
  CHECK(number == 2);
  CHECK(with_csns ? mvcckit_snapshot_csn(after, &number) == MVCCKIT_OK && number == csn
                  : mvcckit_snapshot_csn(after, &number) == MVCCKIT_MISUSE);

  size_t count = 0;
  FAILS(mvcckit_table_xids_left_by(table, WORKER, NULL, 0, &count), MVCCKIT_TOO_SMALL, "more xids");
  OK(mvcckit_table_xids_left_by(table, WORKER, &number, count, &count));
  CHECK(count == 1 && number == 11 && mvcckit_table_is_running(table, number));
  OK(mvcckit_table_finish(table, &number, 1, NULL));
  mvcckit_snapshot_release(before);
  mvcckit_snapshot_release(after);
  OK(mvcckit_table_advance_horizon(table, &number));
  CHECK(number == 5);
  OK(mvcckit_table_reclaim(table, WORKER));
  OK(mvcckit_table_advance_horizon(table, &number));
  CHECK(number == 12 && mvcckit_table_next_xid(table) == 12);
  mvcckit_table_close(table);
  OK(mvcckit_reader_snapshot(reader, &after));
  mvcckit_reader_close(reader);
}

static void a_table_refuses_what_is_wrong(void) {
  mvcckit_table_options options = {.with_csns = true, .max_running = 1 << 23, .first_xid = 9};
  mvcckit_table* table = NULL;
  size_t bytes = 0;
  FAILS(mvcckit_table_bytes(&options, &bytes), MVCCKIT_MISUSE, "max_running is 8388608");
  options.max_running = 8;
  options.in_doubt_count = SIZE_MAX;
  FAILS(mvcckit_table_bytes(&options, &bytes), MVCCKIT_MISUSE, "in_doubt_count");
  options.in_doubt_count = 0;
  OK(mvcckit_table_bytes(&options, &bytes));
  char* const memory = map(memfd_create("table", 0), bytes);
  FAILS(mvcckit_table_attach(memory, bytes, &options, &table), MVCCKIT_NOT_CREATED, "created");
  FAILS(mvcckit_table_create(memory + 8, bytes, &options, &table), MVCCKIT_MISALIGNED, "8 bytes");
  FAILS(mvcckit_table_create(memory, bytes - 1, &options, &table), MVCCKIT_TOO_SMALL, "needs");
  const uint64_t in_doubt[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  mvcckit_table_options damaged = options;
  damaged.in_doubt = in_doubt;
  damaged.in_doubt_count = 9;
  FAILS(mvcckit_table_create(memory, bytes, &damaged, &table), MVCCKIT_FULL, "9 xids");
  damaged.in_doubt_count = 10;
  FAILS(mvcckit_table_create(memory, bytes, &damaged, &table), MVCCKIT_BAD_RECORD, "xid 9");
  CHECK(table == NULL);
  OK(mvcckit_table_create(memory, bytes, &options, &table));
  FAILS(mvcckit_table_attach(memory, bytes, NULL, &table), MVCCKIT_WRONG_PARAMETER, "CsnTable");

  mvcckit_reader* reader = NULL;
  mvcckit_snapshot* snapshot = NULL;
  uint64_t csn = 0;
  OK(mvcckit_reader_open(table, LEADER, &reader));
  OK(mvcckit_reader_snapshot(reader, &snapshot));
  FAILS(mvcckit_snapshot_csn(snapshot, &csn), MVCCKIT_MISUSE, "last_csn");
  OK(mvcckit_table_reclaim(table, LEADER));
  FAILS(mvcckit_reader_snapshot(reader, &snapshot), MVCCKIT_MISUSE, "reclaimed");
  mvcckit_reader_close(reader);
  mvcckit_table_close(table);
}

static jmp_buf on_error;

static void lose_snapshots(mvcckit_reader* reader) {
  mvcckit_snapshot* snapshot = NULL;
  for (int i = 0; i < 100; ++i) OK(mvcckit_reader_snapshot(reader, &snapshot));
  longjmp(on_error, 1);
}

static void a_reader_lets_go_after_a_longjmp(void) {
  static mvcckit_table* table;
  static mvcckit_reader* reader;
  static uint64_t xid;
  static size_t bytes;
  OK(mvcckit_table_bytes(NULL, &bytes));
  OK(mvcckit_table_create(map(memfd_create("table", 0), bytes), bytes, NULL, &table));
  OK(mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &reader));
  OK(mvcckit_table_begin(table, MVCCKIT_NO_OWNER, &xid));
  if (setjmp(on_error) == 0) lose_snapshots(reader);
  OK(mvcckit_table_finish(table, &xid, 1, NULL));
  OK(mvcckit_table_advance_horizon(table, &xid));
  CHECK(xid == 1);
  mvcckit_reader_release_all(reader);
  mvcckit_reader_release_all(reader);
  OK(mvcckit_table_advance_horizon(table, &xid));
  CHECK(xid == 2);
  mvcckit_reader_close(reader);
  mvcckit_table_close(table);
}

typedef char Message[11];  // Not a whole number of words.

// It says that it has subscribed, sleeps until it is woken, reads, and dies.
static void work_on_ring(int file, size_t bytes, const mvcckit_ring_options* options) {
  static mvcckit_ring* ring;
  static mvcckit_subscriber* subscriber;
  Message messages[8];
  size_t count = 0;
  bool woken = false;
  OK(mvcckit_ring_attach(map(file, bytes), bytes, options, &ring));
  OK(mvcckit_subscriber_open(ring, WORKER, &subscriber));
  CHECK(mvcckit_ring_publish(ring, "subscribed", 1) == 1);
  OK(mvcckit_subscriber_wait(subscriber, 60, &woken));
  OK(mvcckit_subscriber_poll(subscriber, messages, 8, &count));
  CHECK(woken && count == 4 && strcmp(messages[3], "0123456789") == 0);
  _exit(0);
}

static void two_processes_share_a_ring(void) {
  const mvcckit_ring_options options = {sizeof(Message), 4, 2};
  const Message sent[] = {"one", "two", "0123456789", "four", "five"};
  const int file = memfd_create("ring", 0);
  Message got[2];
  size_t bytes = 0;
  size_t count = 0;
  uint64_t owner = 0;
  mvcckit_ring* ring = NULL;
  mvcckit_subscriber* subscriber = NULL;
  FAILS(mvcckit_ring_bytes(&(mvcckit_ring_options){0}, &bytes), MVCCKIT_MISUSE,
        "message_size is 0");
  FAILS(mvcckit_ring_bytes(&(mvcckit_ring_options){8, 5, 1}, &bytes), MVCCKIT_MISUSE, "power of");
  OK(mvcckit_ring_bytes(&options, &bytes));
  char* const memory = map(file, bytes);
  FAILS(mvcckit_ring_create(memory, bytes - 1, &options, &ring), MVCCKIT_TOO_SMALL, "needs");
  OK(mvcckit_ring_create(memory, bytes, &options, &ring));
  FAILS(mvcckit_ring_attach(memory, bytes, &(mvcckit_ring_options){12, 4, 2}, &ring),
        MVCCKIT_WRONG_PARAMETER, "message_size");
  OK(mvcckit_subscriber_open(ring, LEADER, &subscriber));

  const pid_t child = fork();
  if (child == 0) work_on_ring(file, bytes, &options);
  while (count == 0 && waitpid(child, NULL, WNOHANG) == 0) {
    OK(mvcckit_subscriber_poll(subscriber, got, 2, &count));
  }
  CHECK(count == 1 && strcmp(got[0], "subscribed") == 0);
  CHECK(mvcckit_ring_publish(ring, sent, 3) == 4);
  CHECK(mvcckit_ring_wake_laggard(ring, 3, &owner) && owner == WORKER);
  CHECK(!mvcckit_ring_wake_laggard(ring, 3, &owner));
  wait_for(child);

  OK(mvcckit_subscriber_poll(subscriber, NULL, 0, &count));
  OK(mvcckit_subscriber_poll(subscriber, got, 2, &count));
  CHECK(count == 2 && strcmp(got[1], "two") == 0 && mvcckit_subscriber_position(subscriber) == 3);
  CHECK(mvcckit_ring_publish(ring, sent, 4) == 8);
  FAILS(mvcckit_subscriber_poll(subscriber, got, 2, &count), MVCCKIT_RESET, "lost");
  OK(mvcckit_subscriber_poll(subscriber, got, 2, &count));
  CHECK(count == 0);
  mvcckit_ring_reset_subscribers(ring);
  FAILS(mvcckit_subscriber_poll(subscriber, got, 2, &count), MVCCKIT_RESET, "lost");

  mvcckit_subscriber* third = NULL;
  FAILS(mvcckit_subscriber_open(ring, LEADER, &third), MVCCKIT_FULL, "max_subscribers");
  OK(mvcckit_ring_reclaim(ring, WORKER));
  OK(mvcckit_subscriber_open(ring, LEADER, &third));
  mvcckit_ring_close(ring);
  mvcckit_subscriber_close(third);
  mvcckit_subscriber_close(subscriber);
}

static void a_flat_snapshot_refuses_an_odd_count(size_t odd) {
  const uint64_t xids[] = {5};
  uint64_t memory[128];
  mvcckit_flat64* const flat = (mvcckit_flat64*)memory;
  CHECK(mvcckit_flat32_bytes_for(odd) > PTRDIFF_MAX && mvcckit_flat64_bytes_for(odd) > PTRDIFF_MAX);
  FAILS(mvcckit_flat64_create(flat, sizeof memory, 1, 9, xids, odd, xids, 1), MVCCKIT_MISUSE,
        "length");
  FAILS(mvcckit_flat64_create(flat, sizeof memory, 1, 9, xids, 1, xids, odd), MVCCKIT_MISUSE,
        "length");
  FAILS(mvcckit_flat64_create(flat, odd, 1, 9, xids, 1, NULL, 0), MVCCKIT_MISUSE, "length");
  OK(mvcckit_flat64_create(flat, sizeof memory, 1, 9, xids, 1, NULL, 0));
  const pid_t child = fork();
  if (child == 0) {
    uint64_t mask = 0;
    close(STDERR_FILENO);
    mvcckit_flat64_had_finished_each(flat, xids, odd, &mask);
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGABRT);
}

static void a_table_refuses_an_odd_count(size_t odd) {
  mvcckit_table* table = NULL;
  size_t bytes = 0;
  size_t count = 0;
  uint64_t xid = 0;
  OK(mvcckit_table_bytes(NULL, &bytes));
  char* const memory = map(memfd_create("table", 0), bytes);
  FAILS(mvcckit_table_create(memory, odd, NULL, &table), MVCCKIT_MISUSE, "length");
  OK(mvcckit_table_create(memory, bytes, NULL, &table));
  OK(mvcckit_table_begin(table, WORKER, &xid));
  FAILS(mvcckit_table_finish(table, &xid, odd, NULL), MVCCKIT_MISUSE, "length");
  FAILS(mvcckit_table_xids_left_by(table, WORKER, &xid, odd, &count), MVCCKIT_MISUSE, "length");
  CHECK(mvcckit_table_is_running(table, xid));
  mvcckit_table_close(table);
}

static void a_ring_survives_an_odd_count_or_timeout(size_t odd) {
  const mvcckit_ring_options options = {sizeof(uint64_t), 4, 1};
  uint64_t messages[4] = {11, 12, 13};
  mvcckit_ring* ring = NULL;
  mvcckit_subscriber* subscriber = NULL;
  size_t bytes = 0;
  size_t count = 0;
  bool woken = true;
  OK(mvcckit_ring_bytes(&options, &bytes));
  OK(mvcckit_ring_create(map(memfd_create("ring", 0), bytes), bytes, &options, &ring));
  OK(mvcckit_subscriber_open(ring, LEADER, &subscriber));
  uint64_t head = mvcckit_ring_publish(ring, messages, 3);
  for (int i = 0; i < 4; ++i) {
    const uint64_t before = head;
    head = mvcckit_ring_publish(ring, messages, odd);
    CHECK(head > before);
    FAILS(mvcckit_subscriber_poll(subscriber, messages, 4, &count), MVCCKIT_RESET, "lost");
  }
  mvcckit_ring_publish(ring, messages, 3);
  FAILS(mvcckit_subscriber_poll(subscriber, messages, odd, &count), MVCCKIT_MISUSE, "length");
  OK(mvcckit_subscriber_poll(subscriber, messages, 4, &count));
  CHECK(count == 3);
  OK(mvcckit_subscriber_wait(subscriber, NAN, &woken));
  OK(mvcckit_subscriber_wait(subscriber, -INFINITY, &woken));
  CHECK(!woken);
  mvcckit_subscriber_close(subscriber);
  mvcckit_ring_close(ring);
}

int main(void) {
  flat_snapshots_survive_a_copy_and_a_wrap();
  flat_snapshots_have_64_bits_too();
  repin_pins_only_a_current_snapshot();
  two_processes_share_a_table(false);
  two_processes_share_a_table(true);
  a_table_refuses_what_is_wrong();
  a_reader_lets_go_after_a_longjmp();
  two_processes_share_a_ring();
  const size_t odd_counts[] = {(size_t)-1, (size_t)-100, SIZE_MAX / 2 + 1};
  for (size_t i = 0; i < 3; ++i) {
    a_ring_survives_an_odd_count_or_timeout(odd_counts[i]);
    a_flat_snapshot_refuses_an_odd_count(odd_counts[i]);
    a_table_refuses_an_odd_count(odd_counts[i]);
  }
  return 0;
}
