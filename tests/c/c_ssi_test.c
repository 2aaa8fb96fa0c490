// SSI from C, on one of our tables and on an engine's own.

#define _GNU_SOURCE

#include "mvcckit/c_ssi.h"

#include "tests/c/check.h"

enum { ROWS = 1, INDEX = 2, PAGE = 5, OWNER = 9 };

static const mvcckit_begin_options read_only = {.read_only = true};

static mvcckit_ssi* new_ssi(mvcckit_table* table) {
  const mvcckit_ssi_options options = {
      .max_sessions = 4, .max_locks_per_relation = 2, .memory_budget = 1 << 16, .table = table};
  size_t bytes = 0;
  mvcckit_ssi *created = NULL, *attached = NULL;
  OK(mvcckit_ssi_bytes(&options, &bytes));
  void* const memory = shared_memory(bytes);
  FAILS(mvcckit_ssi_attach(memory, bytes, &options, &attached), MVCCKIT_NOT_CREATED, "nothing");
  OK(mvcckit_ssi_create(memory, bytes, &options, &created));
  OK(mvcckit_ssi_attach(memory, bytes, &options, &attached));
  mvcckit_ssi_close(created);
  return attached;
}

// A transaction on the engine's own snapshot.
static mvcckit_session* start(mvcckit_ssi* ssi, uint64_t owner, const mvcckit_begin_options* how) {
  mvcckit_session* session = NULL;
  OK(mvcckit_session_open(ssi, owner, &session));
  OK(mvcckit_session_begin(session, how));
  OK(mvcckit_session_took_snapshot(session, NULL));
  return session;
}

static mvcckit_status write_key(mvcckit_session* session, uint64_t xid, uint64_t key) {
  OK(mvcckit_session_add_xid(session, xid));
  const mvcckit_status status = mvcckit_session_wrote(session, ROWS, key, PAGE);
  return status != MVCCKIT_OK ? status : mvcckit_session_validate(session);
}

static void commit_and_close(mvcckit_session* session) {
  OK(mvcckit_session_commit(session));
  mvcckit_session_close(session);
}

// The first transaction reads in one of these ways, and the second writes key 10 on PAGE.
static void each_lock_finds_a_write_skew(void) {
  for (int way = 0; way < 8; ++way) {
    mvcckit_ssi* const ssi = new_ssi(NULL);
    mvcckit_session* const first = start(ssi, MVCCKIT_NO_OWNER, NULL);
    mvcckit_session* const second = start(ssi, MVCCKIT_NO_OWNER, NULL);
    bool has_relation = false;
    if (way == 0) OK(mvcckit_session_lock_tuple(first, ROWS, 10, PAGE, NULL));
    if (way == 1) OK(mvcckit_session_lock_page(first, ROWS, PAGE));
    if (way == 2) OK(mvcckit_session_lock_range(first, ROWS, 3, 10));
    if (way == 3) OK(mvcckit_session_lock_relation(first, ROWS));
    if (way == 4) OK(mvcckit_session_lock_page(first, ROWS, PAGE + 1));
    if (way == 4) OK(mvcckit_ssi_split_page(ssi, ROWS, PAGE + 1, PAGE));
    if (way == 5) OK(mvcckit_session_lock_page(first, INDEX, 1));
    if (way == 5) OK(mvcckit_ssi_drop_relation(ssi, INDEX, ROWS));
    for (uint64_t key = 1; way == 6 && key <= 3; ++key) {
      OK(mvcckit_session_lock_tuple(first, ROWS, key, MVCCKIT_NO_PAGE, &has_relation));
      CHECK(has_relation == (key == 3));
    }
    if (way == 7) OK(mvcckit_session_lock_range(first, ROWS, 3, 9));
    OK(mvcckit_session_lock_tuple(second, ROWS, 20, PAGE, NULL));
    OK(write_key(second, 1, 10));
    commit_and_close(second);
    CHECK(write_key(first, 2, 20) == (way == 7 ? MVCCKIT_OK : MVCCKIT_REFUSED));
    mvcckit_session_abort(first);
    mvcckit_session_close(first);
    mvcckit_ssi_close(ssi);
  }
}

static void a_truncation_conflicts_unless_it_is_rolled_back(bool rolls_back) {
  mvcckit_ssi* const ssi = new_ssi(NULL);
  mvcckit_session* const reader = start(ssi, MVCCKIT_NO_OWNER, NULL);
  mvcckit_session* const writer = start(ssi, MVCCKIT_NO_OWNER, NULL);
  OK(mvcckit_session_lock_tuple(reader, INDEX, 1, PAGE, NULL));
  OK(mvcckit_session_lock_tuple(writer, ROWS, 2, PAGE, NULL));
  OK(mvcckit_session_add_xid(writer, UINT64_C(1)));
  OK(mvcckit_session_wrote_relation(writer, INDEX));
  if (rolls_back) OK(mvcckit_session_roll_back_to(writer, UINT64_C(1)));
  OK(write_key(writer, 2, 7));
  commit_and_close(writer);
  CHECK(write_key(reader, 3, 2) == (rolls_back ? MVCCKIT_OK : MVCCKIT_REFUSED));
  mvcckit_session_abort(reader);
  mvcckit_session_close(reader);
  mvcckit_ssi_close(ssi);
}

// The pivot has missed a commit that the readers see.
static void readers_beside_a_pivot_are_refused_or_retry(void) {
  mvcckit_ssi* const ssi = new_ssi(NULL);
  mvcckit_session* const pivot = start(ssi, MVCCKIT_NO_OWNER, NULL);
  mvcckit_session* session = start(ssi, MVCCKIT_NO_OWNER, NULL);
  OK(mvcckit_session_lock_tuple(pivot, ROWS, 1, PAGE, NULL));
  OK(write_key(session, 1, 1));
  commit_and_close(session);
  mvcckit_session* const waiter = start(ssi, MVCCKIT_NO_OWNER, &read_only);
  mvcckit_start exported;
  bool is_safe = true;
  OK(mvcckit_session_export_start(waiter, &exported));
  OK(mvcckit_session_open(ssi, MVCCKIT_NO_OWNER, &session));
  FAILS(mvcckit_session_begin_at(session, &exported, false), MVCCKIT_BAD_SNAPSHOT, "read-only");
  OK(mvcckit_session_begin_at(session, &exported, true));
  OK(mvcckit_session_await_safe(waiter, 0, &is_safe));
  CHECK(!is_safe);

  FAILS(mvcckit_session_await_safe(pivot, 0, &is_safe), MVCCKIT_MISUSE, "not read-only");
  OK(mvcckit_session_may_validate(pivot));
  OK(write_key(pivot, 2, 2));
  commit_and_close(pivot);
  FAILS(mvcckit_session_missed(session, UINT64_C(2), ROWS), MVCCKIT_REFUSED, "serial order");
  FAILS(mvcckit_session_may_validate(session), MVCCKIT_REFUSED, "serial order");
  FAILS(mvcckit_session_await_safe(waiter, 0, &is_safe), MVCCKIT_REFUSED, "unsafe");
  OK(mvcckit_session_begin(waiter, &read_only));
  OK(mvcckit_session_took_snapshot(waiter, NULL));
  OK(mvcckit_session_is_safe(waiter, &is_safe));
  CHECK(is_safe);
  mvcckit_session_abort(session);
  FAILS(mvcckit_session_begin_at(session, &exported, true), MVCCKIT_HORIZON_PASSED, "has ended");
  mvcckit_session_close(session);
  mvcckit_session_close(waiter);
  mvcckit_ssi_close(ssi);
}

static void a_prepared_transaction_outlives_its_process_and_its_ssi(void) {
  enum { ROOM = 256 };
  mvcckit_ssi* ssi = new_ssi(NULL);
  size_t* const bytes = shared_memory(sizeof *bytes);
  char* const record = shared_memory(ROOM);
  const uint64_t xid = 4;
  const pid_t child = fork();
  if (child == 0) {
    static mvcckit_session* prepared;
    prepared = start(ssi, OWNER, NULL);
    OK(mvcckit_session_lock_tuple(prepared, ROWS, 1, PAGE, NULL));
    OK(write_key(prepared, xid, 2));
    FAILS(mvcckit_session_prepared_record(prepared, NULL, 0, bytes), MVCCKIT_TOO_SMALL, "than fit");
    OK(mvcckit_session_prepared_record(prepared, record, ROOM, bytes));
    _exit(0);
  }
  wait_for(child);
  OK(mvcckit_ssi_reclaim(ssi, OWNER, &xid, 1));
  mvcckit_session* session = start(ssi, MVCCKIT_NO_OWNER, NULL);
  OK(mvcckit_session_missed(session, xid, ROWS));
  CHECK(write_key(session, 5, 1) == MVCCKIT_REFUSED);
  mvcckit_session_close(session);
  bool is_safe = true;
  for (size_t running = 2; running-- > 0; mvcckit_session_close(session)) {
    OK(mvcckit_ssi_reclaim(ssi, MVCCKIT_LEFT_PREPARED, &xid, running));
    OK(mvcckit_session_is_safe(session = start(ssi, MVCCKIT_NO_OWNER, &read_only), &is_safe));
    CHECK(is_safe == (running == 0));
  }
  mvcckit_ssi_close(ssi);

  mvcckit_session* recovered = NULL;
  OK(mvcckit_session_open(ssi = new_ssi(NULL), MVCCKIT_NO_OWNER, &recovered));
  FAILS(mvcckit_session_recover(recovered, record, *bytes - 1), MVCCKIT_BAD_RECORD, "record");
  OK(mvcckit_session_recover(recovered, record, *bytes));
  session = start(ssi, MVCCKIT_NO_OWNER, NULL);
  FAILS(mvcckit_session_missed(session, xid, ROWS), MVCCKIT_REFUSED, "before a restart");
  mvcckit_session_close(session);
  OK(mvcckit_session_add_xid(session = start(ssi, 1, NULL), UINT64_C(7)));
  OK(mvcckit_session_leave_in_doubt(recovered));
  mvcckit_session_close(recovered);
  FAILS(mvcckit_session_may_validate(session), MVCCKIT_REFUSED, "left in doubt");
  mvcckit_session_close(session);
  FAILS(write_key(session = start(ssi, 1, NULL), 6, 9), MVCCKIT_REFUSED, "left in doubt");
  mvcckit_session_close(session);
  session = start(ssi, MVCCKIT_NO_OWNER, &read_only);
  FAILS(mvcckit_session_await_safe(session, 60, &is_safe), MVCCKIT_MISUSE, "restart first");
  mvcckit_session_close(session);
  mvcckit_ssi_close(ssi);
}

static void calls_out_of_order_are_misuses_and_hold_nothing(void) {
  mvcckit_ssi* const ssi = new_ssi(NULL);
  mvcckit_session* session = NULL;
  bool is_safe = false;
  OK(mvcckit_session_open(ssi, MVCCKIT_NO_OWNER, &session));
  FAILS(mvcckit_session_took_snapshot(session, NULL), MVCCKIT_MISUSE, "awaits no snapshot");
  OK(mvcckit_session_begin(session, NULL));
  FAILS(mvcckit_session_begin(session, NULL), MVCCKIT_MISUSE, "has not ended");
  FAILS(mvcckit_session_lock_relation(session, ROWS), MVCCKIT_MISUSE, "no transaction");
  FAILS(mvcckit_session_commit(session), MVCCKIT_MISUSE, "not validated");
  mvcckit_session_abort(session);
  mvcckit_session* const reader = start(ssi, MVCCKIT_NO_OWNER, &read_only);
  OK(mvcckit_session_is_safe(reader, &is_safe));
  CHECK(is_safe);
  FAILS(mvcckit_session_lock_range(reader, ROWS, 9, 3), MVCCKIT_MISUSE, "below");
  mvcckit_session_close(reader);
  mvcckit_session_close(session);
  mvcckit_ssi_close(ssi);
}

static void on_our_table_a_census_keeps_what_a_transaction_has_to_report(bool with_csns) {
  mvcckit_table* const table = small_table(with_csns);
  mvcckit_ssi* const ssi = new_ssi(table);
  mvcckit_session* session = NULL;
  mvcckit_reader* reader = NULL;
  mvcckit_snapshot* snapshot = NULL;
  mvcckit_census* census = NULL;
  OK(mvcckit_census_open(&census));
  OK(mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &reader));
  OK(mvcckit_session_open(ssi, MVCCKIT_NO_OWNER, &session));
  finish(table, begin(table));
  OK(mvcckit_session_begin(session, NULL));
  OK(mvcckit_reader_snapshot(reader, &snapshot));
  FAILS(mvcckit_session_took_snapshot(session, NULL), MVCCKIT_MISUSE, "has a table");
  mvcckit_table* const other = small_table(with_csns);
  mvcckit_reader* stranger = NULL;
  mvcckit_snapshot* foreign = NULL;
  OK(mvcckit_reader_open(other, MVCCKIT_NO_OWNER, &stranger));
  OK(mvcckit_reader_snapshot(stranger, &foreign));
  FAILS(mvcckit_session_took_snapshot(session, foreign), MVCCKIT_MISUSE, "not from");
  mvcckit_reader_close(stranger);
  mvcckit_table_close(other);
  OK(mvcckit_session_took_snapshot(session, snapshot));
  finish(table, begin(table));
  finish(table, begin(table));

  const mvcckit_row_version row[] = {{.xid = 1}, {.xid = 2}, {.xid = 3}};
  bool stays[3] = {0};
  FAILS(mvcckit_census_take(census, table), MVCCKIT_MISUSE, "serializable");
  OK(mvcckit_ssi_take_census(ssi, census));
  mvcckit_census_decide(census, row, 3, stays);
  CHECK(stays[1]);

  // The snapshot is now older than the transaction.
  mvcckit_session_abort(session);
  OK(mvcckit_session_begin(session, NULL));
  OK(mvcckit_session_took_snapshot(session, snapshot));
  mvcckit_reader_close(reader);
  mvcckit_census_close(census);
  mvcckit_ssi_close(ssi);
  mvcckit_table_close(table);
  FAILS(mvcckit_session_missed(session, UINT64_C(2), ROWS), MVCCKIT_REFUSED, "before it began");
  mvcckit_session_close(session);
}

int main(void) {
  each_lock_finds_a_write_skew();
  readers_beside_a_pivot_are_refused_or_retry();
  a_prepared_transaction_outlives_its_process_and_its_ssi();
  calls_out_of_order_are_misuses_and_hold_nothing();
  for (int flag = 0; flag < 2; ++flag) {
    a_truncation_conflicts_unless_it_is_rolled_back(flag);
    on_our_table_a_census_keeps_what_a_transaction_has_to_report(flag);
  }
  return 0;
}
