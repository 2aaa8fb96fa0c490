// One thread takes random steps on eight sessions, and prints each step with the engine's answer.
//
// usage: mix SEED STEPS

#include <inttypes.h>
#include <stdbool.h>

#include "tools/wiredtiger/engine.h"

enum { SESSIONS = 8, KEYS = 24, NAMES = 3 };
static const char* const URI = "table:rows";

typedef struct {
  WT_SESSION* session;
  WT_CURSOR* cursor;
  enum { IDLE, READING, WRITING, PREPARED } state;
  bool is_read_only;
  bool may_prepare;
  bool is_on_a_row;  // Whether its cursor is.
} Client;

static WT_CONNECTION* connection;
static uint64_t seed, timestamp = 1;
static int prepared;
static bool is_named[NAMES];

// Where the engine reports a mistake in the steps, only the answer counts.
static int ignore(WT_EVENT_HANDLER* handler, WT_SESSION* session, int error, const char* message) {
  (void)handler, (void)session, (void)error, (void)message;
  return 0;
}

static void begin(Client* client) {
  static const char* const levels[] = {"read-uncommitted", "read-committed", "snapshot",
                                       "snapshot"};
  const uint64_t level = below(&seed, 4);
  const uint64_t name = below(&seed, 4 * NAMES);
  char options[64];
  client->is_read_only = name < NAMES && is_named[name];
  client->may_prepare = level == 3;
  client->is_read_only ? snprintf(options, sizeof options, "snapshot=n%" PRIu64, name)
                       : snprintf(options, sizeof options, "isolation=%s", levels[level]);
  CHECK(client->cursor->reset(client->cursor));
  CHECK(client->session->begin_transaction(client->session, options));
  printf("begin %s", options);
  client->state = READING;
  client->is_on_a_row = false;
}

static void end(Client* client, bool commits) {
  WT_SESSION* const session = client->session;
  char options[96] = "";
  if (client->state == PREPARED) {
    ++timestamp;
    snprintf(options, sizeof options, "commit_timestamp=%" PRIx64 ",durable_timestamp=%" PRIx64,
             timestamp, timestamp);
    --prepared;
  }
  CHECK(commits ? session->commit_transaction(session, options)
                : session->rollback_transaction(session, NULL));
  printf(commits ? "commit" : "rollback");
  client->state = IDLE;
  client->is_on_a_row = false;
  if (prepared != 0 || options[0] == 0) return;
  snprintf(options, sizeof options, "oldest_timestamp=%" PRIx64 ",stable_timestamp=%" PRIx64,
           timestamp, timestamp);
  CHECK(connection->set_timestamp(connection, options));
}

static void prepare(Client* client) {
  char options[64];
  snprintf(options, sizeof options, "prepare_timestamp=%" PRIx64, ++timestamp);
  CHECK(client->session->prepare_transaction(client->session, options));
  printf("prepare");
  client->state = PREPARED;
  ++prepared;
}

// A cursor's value points into the row's version, so reading it again shows whether that was kept.
static void read_row(Client* client) {
  uint64_t value = 0;
  const bool is_again = client->is_on_a_row && below(&seed, 2) == 0;
  const int error = is_again ? client->cursor->get_value(client->cursor, &value)
                             : get(client->cursor, below(&seed, KEYS), &value);
  printf("%s %d %" PRIu64, is_again ? "reread" : "read", error, value);
  client->is_on_a_row = error == 0;
}

// Only in a transaction, since the engine repeats any other write until its rival has ended.
static void write_row(Client* client, uint64_t step) {
  WT_CURSOR* const cursor = client->cursor;
  // A weaker level overwrites uncommitted updates, and the engine cannot commit a prepared update
  // that has been overwritten. So those that may prepare have half of the keys to themselves.
  const uint64_t key = below(&seed, KEYS / 2) * 2 + client->may_prepare;
  cursor->set_key(cursor, key);
  const int error = below(&seed, 8) == 0 ? cursor->remove(cursor) : put(cursor, key, step);
  printf("write %d ", error);
  CHECK(cursor->reset(cursor));
  client->is_on_a_row = false;
  client->state = WRITING;
  if (error != 0) end(client, /*commits=*/false);
}

static void name_or_drop_a_snapshot(WT_SESSION* session) {
  const uint64_t name = below(&seed, NAMES);
  char options[64];
  is_named[name] = !is_named[name];
  snprintf(options, sizeof options,
           is_named[name] ? "name=n%" PRIu64 : "drop=(names=[n%" PRIu64 "])", name);
  CHECK(session->snapshot(session, options));
  printf(is_named[name] ? "name" : "drop");
}

static void take_step(Client* client, WT_SESSION* monitor, uint64_t step) {
  const uint64_t choice = below(&seed, 1000);
  if (choice == 0) {
    CHECK(monitor->checkpoint(monitor, NULL));
    printf("checkpoint %" PRIu64, checkpointed_sum(monitor, URI));
  } else if (choice < 10) {
    name_or_drop_a_snapshot(monitor);
  } else if (client->state == PREPARED || (client->state != IDLE && choice < 150)) {
    const bool prepares = client->state == WRITING && client->may_prepare && choice % 2 == 0;
    prepares ? prepare(client) : end(client, choice % 8 != 0);
  } else if (client->state == IDLE && choice < 400) {
    begin(client);
  } else if (choice < 750 || client->state == IDLE || client->is_read_only) {
    read_row(client);
  } else {
    write_row(client, step);
  }
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  seed = strtoull(arguments[1], NULL, 10);
  static WT_EVENT_HANDLER quiet = {.handle_error = ignore};
  CHECK(wiredtiger_open(".", &quiet, "create,log=(enabled),checkpoint_sync=false", &connection));
  WT_SESSION* const monitor = new_session(connection);
  new_table(monitor, URI, KEYS);
  Client clients[SESSIONS];
  for (Client* client = clients; client < clients + SESSIONS; ++client) {
    WT_SESSION* const session = new_session(connection);
    *client = (Client){.session = session, .cursor = new_cursor(session, URI, NULL)};
  }
  const uint64_t steps = strtoull(arguments[2], NULL, 10);
  for (uint64_t step = 0; step < steps; ++step) {
    // Some sessions move seldom, so that their snapshots and pins grow old.
    const uint64_t index = below(&seed, below(&seed, 200) == 0 ? SESSIONS : SESSIONS - 2);
    take_step(&clients[index], monitor, step);
    printf("\n");
  }
  CHECK(connection->close(connection, NULL));
  return 0;
}
