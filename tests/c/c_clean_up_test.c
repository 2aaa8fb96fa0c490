// Handing snapshots over, background work, pins, the census and expiry, from C.

#define _GNU_SOURCE

#include "mvcckit/c_api.h"
#include "tests/c/check.h"

static void commit(mvcckit_table* table, int count) {
  while (count-- > 0) finish(table, begin(table));
}

static bool has_horizons(mvcckit_table* table, uint64_t full, uint64_t main, uint64_t running) {
  mvcckit_horizons found;
  OK(mvcckit_table_advance_horizons(table, &found));
  return found.full == full && found.main == main && found.oldest_running == running;
}

static void a_snapshot_is_listed_copied_and_handed_over(mvcckit_table* table) {
  mvcckit_reader *exporter = NULL, *importer = NULL;
  mvcckit_snapshot *snapshot = NULL, *imported = NULL;
  uint64_t xids[2] = {0};
  size_t count = 0;
  OK(mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &exporter));
  OK(mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &importer));
  CHECK(!mvcckit_table_oldest_running(table, xids));
  commit(table, 1);
  const uint64_t running[] = {begin(table), begin(table)};
  commit(table, 1);
  CHECK(mvcckit_table_oldest_running(table, xids) && xids[0] == 2);
  OK(mvcckit_reader_snapshot(exporter, &snapshot));
  CHECK(snapshot->xmin == 2 && snapshot->xmax == 5);
  FAILS(mvcckit_reader_reserve(exporter, 1), MVCCKIT_MISUSE, "has a snapshot");
  FAILS(mvcckit_reader_reserve(importer, 0), MVCCKIT_MISUSE, "handles");

  FAILS(mvcckit_snapshot_running(snapshot, xids, 1, &count), MVCCKIT_TOO_SMALL, "than fit");
  OK(mvcckit_snapshot_running(snapshot, xids, count, &count));
  CHECK(count == 2 && xids[0] == 2 && xids[1] == 3);

  uint64_t memory[128];
  mvcckit_flat64* const copy = (mvcckit_flat64*)memory;
  FAILS(mvcckit_snapshot_copy(snapshot, NULL, 0, &count), MVCCKIT_TOO_SMALL, "than fit");
  OK(mvcckit_snapshot_copy(snapshot, copy, count, &count));

  char text[64];
  FAILS(mvcckit_snapshot_export(snapshot, NULL, 0, &count), MVCCKIT_TOO_SMALL, "than fit");
  OK(mvcckit_snapshot_export(snapshot, text, count, &count));
  CHECK(strncmp(text, "2:5:2,3@", 8) == 0 && strlen(text) + 1 == count);
  OK(mvcckit_table_finish(table, running, 2, NULL));
  OK(mvcckit_reader_import(importer, text, &imported));
  mvcckit_snapshot_release(snapshot);
  FAILS(mvcckit_snapshot_export(snapshot, text, 64, &count), MVCCKIT_MISUSE, "released");
  CHECK(has_horizons(table, 2, 2, 5));
  for (uint64_t xid = 1; xid < 7; ++xid) {
    CHECK(mvcckit_snapshot_had_finished(imported, xid) == (xid == 1 || xid == 4));
    CHECK(mvcckit_flat64_had_finished(copy, xid) == (xid == 1 || xid == 4));
  }
  mvcckit_reader_release_all(importer);
  CHECK(has_horizons(table, 5, 5, 5));
  FAILS(mvcckit_reader_import(importer, text, &imported), MVCCKIT_HORIZON_PASSED, "is at 5");
  FAILS(mvcckit_reader_import(importer, "2:5:", &imported), MVCCKIT_BAD_SNAPSHOT, "no seal");
  mvcckit_reader_close(exporter);
  mvcckit_reader_close(importer);
}

static void background_work_holds_only_the_full_horizon(mvcckit_table* table) {
  mvcckit_reader *background = NULL, *ordinary = NULL;
  mvcckit_snapshot* snapshot = NULL;
  uint64_t xid = 0;
  OK(mvcckit_reader_open_background(table, MVCCKIT_NO_OWNER, &background));
  OK(mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &ordinary));
  FAILS(mvcckit_reader_snapshot(background, &snapshot), MVCCKIT_MISUSE, "for_own_data");
  FAILS(mvcckit_reader_import(background, "", &snapshot), MVCCKIT_MISUSE, "for_own_data");
  FAILS(mvcckit_reader_snapshot_for_own_data(ordinary, &snapshot), MVCCKIT_MISUSE, "for_own_data");
  OK(mvcckit_reader_snapshot_for_own_data(background, &snapshot));
  commit(table, 1);
  OK(mvcckit_table_begin_background(table, MVCCKIT_NO_OWNER, &xid));
  commit(table, 3);
  CHECK(has_horizons(table, 1, 6, 6));
  mvcckit_reader_close(background);
  CHECK(has_horizons(table, xid, 6, 6));
  mvcckit_reader_close(ordinary);
}

static void pins_hold_clean_up_back(mvcckit_table* table) {
  mvcckit_standing_pin *past = NULL, *now = NULL;
  mvcckit_read_pin* read = NULL;
  commit(table, 4);
  OK(mvcckit_table_pin_at(table, UINT64_C(2), MVCCKIT_NO_OWNER, &past));
  OK(mvcckit_table_pin_now(table, MVCCKIT_NO_OWNER, &now));
  OK(mvcckit_read_pin_open(table, MVCCKIT_NO_OWNER, &read));
  FAILS(mvcckit_read_pin_open(table, MVCCKIT_NO_OWNER, &read), MVCCKIT_FULL, "max_readers");
  commit(table, 2);
  CHECK(has_horizons(table, 2, 2, 7));
  FAILS(mvcckit_standing_pin_move_to(past, UINT64_C(1)), MVCCKIT_HORIZON_PASSED, "is at 2");
  OK(mvcckit_standing_pin_move_to(past, UINT64_C(6)));
  CHECK(has_horizons(table, 5, 5, 7));
  mvcckit_read_pin_hold(read);
  mvcckit_standing_pin_close(past);
  mvcckit_standing_pin_close(now);
  commit(table, 2);
  CHECK(has_horizons(table, 7, 7, 9));
  mvcckit_read_pin_release(read);
  CHECK(has_horizons(table, 9, 9, 9));
  mvcckit_read_pin_close(read);
}

static void a_census_frees_versions_beside_a_reader_that_then_expires(mvcckit_table* table) {
  const mvcckit_row_version row[] = {{.xid = 1}, {.xid = 2}, {.xid = 3}};
  bool stays[3] = {0};
  mvcckit_reader* reader = NULL;
  mvcckit_snapshot *old = NULL, *again = NULL;
  mvcckit_census* census = NULL;
  OK(mvcckit_census_open(&census));
  OK(mvcckit_reader_open_expirable(table, 7, &reader));
  commit(table, 1);
  OK(mvcckit_reader_snapshot(reader, &old));
  commit(table, 2);
  OK(mvcckit_census_take(census, table));
  mvcckit_census_decide(census, row, 3, stays);
  CHECK(stays[0] && !stays[1] && stays[2] && mvcckit_census_horizon(census) == 2);

  mvcckit_reader_state state;
  size_t count = 0;
  OK(mvcckit_table_readers(table, &state, 1, &count));
  CHECK(count == 1 && state.id == mvcckit_reader_id(reader));
  CHECK(state.owner == 7 && state.age == 2 && state.can_expire);
  OK(mvcckit_snapshot_check(old));
  CHECK(mvcckit_table_expire(table, state.id) && !mvcckit_table_expire(table, state.id + 1));
  OK(mvcckit_census_take(census, table));
  mvcckit_census_decide(census, row, 3, stays);
  CHECK(!stays[0] && !stays[1] && stays[2]);
  OK(mvcckit_reader_snapshot(reader, &again));
  FAILS(mvcckit_snapshot_check(old), MVCCKIT_EXPIRED, "too old");
  OK(mvcckit_snapshot_check(again));
  commit(table, 1);
  CHECK(has_horizons(table, 4, 4, 5));
  mvcckit_reader_close(reader);
  mvcckit_census_close(census);
}

int main(void) {
  void (*const tests[])(mvcckit_table*) = {
      a_snapshot_is_listed_copied_and_handed_over, background_work_holds_only_the_full_horizon,
      pins_hold_clean_up_back, a_census_frees_versions_beside_a_reader_that_then_expires};
  for (size_t i = 0; i < 2 * sizeof tests / sizeof *tests; ++i) {
    mvcckit_table* const table = small_table(/*with_csns=*/i % 2 != 0);
    tests[i / 2](table);
    mvcckit_table_close(table);
  }
  return 0;
}
