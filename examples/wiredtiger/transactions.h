// WiredTiger's transactions on an mvcckit table. tools/wiredtiger/port.py includes this file in
// WiredTiger's own header, and makes the engine's functions call these. It adds the fields that are
// named here, and removes the engine's counter of ids, its lists of ids and its scans of sessions.
//
// A checkpoint is background work. Its own data is the metadata, which the engine cleans up below
// `metadata_pinned`, and the trees that it has yet to write, for which the engine keeps a bound.
// Timestamps stay in the engine, and so do each session's `id` and `pinned_id`, as private notes.
//
// The engine's `id_lock` keeps the calls that take the horizon's lock apart, so that a caller who
// asks to wait for the horizon gets the present one.

#ifndef MVCCKIT_EXAMPLES_WIREDTIGER_TRANSACTIONS_H_
#define MVCCKIT_EXAMPLES_WIREDTIGER_TRANSACTIONS_H_

#define KIT_GLOBAL(session) (&S2C(session)->txn_global)

static inline int kit_error(WT_SESSION_IMPL* session, mvcckit_status status) {
  if (status == MVCCKIT_OK) return 0;
  WT_RET_MSG(session, status == MVCCKIT_NO_MEMORY ? ENOMEM : EINVAL, "%s", mvcckit_message());
}

// For calls where the engine cannot fail, and for which the table has room and the reader memory.
static inline void kit_insist(WT_SESSION_IMPL* session, mvcckit_status status) {
  if (status == MVCCKIT_OK) return;
  WT_IGNORE_RET(kit_error(session, status));
  __wt_abort(session);
}

// ---- Opening and closing.

static inline void kit_close_session(WT_TXN* txn) {
  mvcckit_reader_close(txn->reader);
  mvcckit_read_pin_close(txn->read_pin);
  txn->reader = NULL;
  txn->snapshot = NULL;
  txn->read_pin = NULL;
  txn->holds_read_pin = false;
}

// The connection's first sessions are older than the table, so `kit_open_table` calls this for
// them.
static inline int kit_open_session(WT_SESSION_IMPL* session, WT_TXN* txn) {
  kit_close_session(txn);  // The last open of this session may have failed halfway.
  mvcckit_table* const table = KIT_GLOBAL(session)->table;
  if (table == NULL) return 0;
  mvcckit_status status = mvcckit_reader_open(table, MVCCKIT_NO_OWNER, &txn->reader);
  if (status == MVCCKIT_OK) status = mvcckit_reader_reserve(txn->reader, 1);
  if (status == MVCCKIT_OK) status = mvcckit_read_pin_open(table, MVCCKIT_NO_OWNER, &txn->read_pin);
  return kit_error(session, status);
}

static inline int kit_open_table(WT_SESSION_IMPL* session) {
  WT_TXN_GLOBAL* const global = KIT_GLOBAL(session);
  // A session has a reader and a pin. Besides its transaction's id, it may draw one for an LSM
  // tree.
  const size_t sessions = S2C(session)->session_size;
  const mvcckit_table_options options = {.max_readers = 2 * sessions + 2,
                                         .max_running = WT_MAX(2 * sessions, 1024)};
  size_t bytes = 0;
  WT_RET(kit_error(session, mvcckit_table_bytes(&options, &bytes)));
  if ((global->memory = aligned_alloc(MVCCKIT_SHARED_ALIGNMENT, bytes)) == NULL) return ENOMEM;
  WT_RET(kit_error(session, mvcckit_table_create(global->memory, bytes, &options, &global->table)));
  WT_RET(kit_error(session, mvcckit_reader_open(global->table, MVCCKIT_NO_OWNER, &global->keeper)));
  WT_RET(kit_error(session, mvcckit_reader_open_background(global->table, MVCCKIT_NO_OWNER,
                                                           &global->checkpointer)));
  WT_RET(kit_error(session, mvcckit_reader_reserve(global->checkpointer, 1)));
  for (uint32_t i = 0; i < S2C(session)->session_cnt; ++i)
    WT_RET(kit_open_session(session, &S2C(session)->sessions[i].txn));
  return 0;
}

static inline void kit_close_table(WT_SESSION_IMPL* session) {
  WT_CONNECTION_IMPL* const connection = S2C(session);
  WT_TXN_GLOBAL* const global = &connection->txn_global;
  for (uint32_t i = 0; i < connection->session_cnt; ++i)
    kit_close_session(&connection->sessions[i].txn);
  mvcckit_reader_close(global->keeper);
  mvcckit_reader_close(global->checkpointer);
  mvcckit_table_close(global->table);
  free(global->memory);
}

// ---- Ids.

// The engine asks while it opens, before there is a table.
static inline uint64_t kit_next_id(WT_SESSION_IMPL* session) {
  const mvcckit_table* const table = KIT_GLOBAL(session)->table;
  return table != NULL ? mvcckit_table_next_xid(table) : WT_TXN_NONE;
}

static inline uint64_t kit_begin(WT_SESSION_IMPL* session, bool is_transaction) {
  WT_TXN_GLOBAL* const global = KIT_GLOBAL(session);
  uint64_t id = 0;
  if (session->txn.is_checkpoint && is_transaction) {
    __wt_spin_lock(session, &global->id_lock);
    kit_insist(session, mvcckit_table_begin_background(global->table, MVCCKIT_NO_OWNER, &id));
    __wt_spin_unlock(session, &global->id_lock);
  } else {
    kit_insist(session, mvcckit_table_begin(global->table, MVCCKIT_NO_OWNER, &id));
  }
  if (is_transaction) return session->txn.id = WT_SESSION_TXN_STATE(session)->id = id;
  kit_insist(session, mvcckit_table_finish(global->table, &id, 1, NULL));  // It only marks a time.
  return id;
}

static inline void kit_finish(WT_SESSION_IMPL* session) {
  kit_insist(session, mvcckit_table_finish(KIT_GLOBAL(session)->table, &session->txn.id, 1, NULL));
  WT_SESSION_TXN_STATE(session)->id = WT_TXN_NONE;
}

// ---- Snapshots, and reads without one.

static inline void kit_note_snapshot(WT_TXN* txn) {
  txn->snap_min = txn->snapshot->xmin;
  txn->snap_max = txn->snapshot->xmax;
  F_SET(txn, WT_TXN_HAS_SNAPSHOT);
}

static inline void kit_release_snapshot(WT_TXN* txn) {
  if (txn->snapshot != NULL) mvcckit_snapshot_release(txn->snapshot);
  txn->snapshot = NULL;
}

static inline void kit_take_snapshot(WT_SESSION_IMPL* session) {
  WT_TXN* const txn = &session->txn;
  kit_release_snapshot(txn);
  if (txn->is_checkpoint) {
    mvcckit_reader* const reader = KIT_GLOBAL(session)->checkpointer;
    kit_insist(session, mvcckit_reader_snapshot_for_own_data(reader, &txn->snapshot));
  } else {
    kit_insist(session, mvcckit_reader_snapshot(txn->reader, &txn->snapshot));
    // The xmin may be a checkpoint's id, which the engine leaves out of `pinned_id`.
    const uint64_t oldest = KIT_GLOBAL(session)->oldest_id;
    WT_SESSION_TXN_STATE(session)->pinned_id = WT_MAX(txn->snapshot->xmin, oldest);
  }
  kit_note_snapshot(txn);
}

static inline void kit_read_uncommitted(WT_SESSION_IMPL* session) {
  WT_TXN_STATE* const state = WT_SESSION_TXN_STATE(session);
  if (state->pinned_id != WT_TXN_NONE) return;
  mvcckit_read_pin_hold(session->txn.read_pin);
  session->txn.holds_read_pin = true;
  state->pinned_id = KIT_GLOBAL(session)->last_running;
}

// For after the engine has cleared `pinned_id`, or has put an earlier value back.
static inline void kit_release_read_pin(WT_SESSION_IMPL* session) {
  WT_TXN* const txn = &session->txn;
  if (!txn->holds_read_pin || WT_SESSION_TXN_STATE(session)->pinned_id != WT_TXN_NONE) return;
  mvcckit_read_pin_release(txn->read_pin);
  txn->holds_read_pin = false;
}

static inline uint32_t kit_count_running(const WT_TXN* txn) {
  size_t count = 0;
  if (txn->snapshot != NULL)
    WT_IGNORE_RET(mvcckit_snapshot_running(txn->snapshot, NULL, 0, &count));
  return (uint32_t)count;
}

// Packs the ids that run in the checkpoint's snapshot for its log record, from `out` on.
static inline int kit_pack_running(WT_SESSION_IMPL* session, uint8_t* out, const uint8_t* end) {
  size_t count = session->txn.ckpt_nsnapshot;
  uint64_t* ids = NULL;
  if (count == 0) return 0;
  WT_RET(__wt_calloc_def(session, count, &ids));
  int error =
      kit_error(session, mvcckit_snapshot_running(session->txn.snapshot, ids, count, &count));
  for (size_t i = 0; i < count && error == 0; ++i)
    error = __wt_vpack_uint(&out, WT_PTRDIFF(end, out), ids[i]);
  __wt_free(session, ids);
  return error;
}

// ---- Named snapshots. One reader keeps them all, under the engine's lock for them.

static inline int kit_import(WT_SESSION_IMPL* session, mvcckit_reader* reader, const char* text,
                             mvcckit_snapshot** snapshot) {
  __wt_spin_lock(session, &KIT_GLOBAL(session)->id_lock);
  const mvcckit_status status = mvcckit_reader_import(reader, text, snapshot);
  __wt_spin_unlock(session, &KIT_GLOBAL(session)->id_lock);
  return kit_error(session, status);
}

static inline int kit_name_snapshot(WT_SESSION_IMPL* session, WT_NAMED_SNAPSHOT* named) {
  const mvcckit_snapshot* const snapshot = session->txn.snapshot;
  size_t bytes = 0;
  const mvcckit_status measured = mvcckit_snapshot_export(snapshot, NULL, 0, &bytes);
  if (measured != MVCCKIT_TOO_SMALL) return kit_error(session, measured);
  WT_RET(__wt_calloc_def(session, bytes, &named->text));
  WT_RET(kit_error(session, mvcckit_snapshot_export(snapshot, named->text, bytes, &bytes)));
  return kit_import(session, KIT_GLOBAL(session)->keeper, named->text, &named->snapshot);
}

static inline void kit_drop_named(WT_SESSION_IMPL* session, WT_NAMED_SNAPSHOT* named) {
  mvcckit_snapshot_release(named->snapshot);
  __wt_free(session, named->text);
}

static inline int kit_use_named(WT_SESSION_IMPL* session, const WT_NAMED_SNAPSHOT* named) {
  WT_TXN* const txn = &session->txn;
  mvcckit_snapshot* imported = NULL;
  WT_RET(kit_import(session, txn->reader, named->text, &imported));
  kit_release_snapshot(txn);
  txn->snapshot = imported;
  WT_SESSION_TXN_STATE(session)->pinned_id = imported->xmin;
  kit_note_snapshot(txn);
  return 0;
}

// ---- Horizons.

static inline int kit_advance(WT_SESSION_IMPL* session, uint32_t flags) {
  WT_TXN_GLOBAL* const global = KIT_GLOBAL(session);
  const bool is_strict = LF_ISSET(WT_TXN_OLDEST_STRICT);
  if (is_strict) WT_RET(__wt_txn_update_pinned_timestamp(session, false));
  // The engine lets the horizon lag by 100 ids, unless the caller is strict.
  const uint64_t next = kit_next_id(session);
  if (is_strict ? next == global->metadata_pinned : next < global->oldest_id + 100) return 0;

  if (LF_ISSET(WT_TXN_OLDEST_WAIT)) {
    __wt_spin_lock(session, &global->id_lock);
  } else if (__wt_spin_trylock(session, &global->id_lock) != 0) {
    return 0;
  }
  mvcckit_horizons horizons;
  kit_insist(session, mvcckit_table_advance_horizons(global->table, &horizons));
  // Every read looks at this cache line, so it is written only for a change.
  if (global->last_running != horizons.oldest_running)
    global->last_running = horizons.oldest_running;
  if (global->oldest_id != horizons.main) global->oldest_id = horizons.main;
  if (global->metadata_pinned != horizons.full) global->metadata_pinned = horizons.full;
  __wt_spin_unlock(session, &global->id_lock);
  return 0;
}

static inline bool kit_is_oldest(WT_SESSION_IMPL* session) {
  WT_IGNORE_RET(kit_advance(session, WT_TXN_OLDEST_STRICT | WT_TXN_OLDEST_WAIT));
  return session->txn.id <= KIT_GLOBAL(session)->last_running;
}

#endif  // MVCCKIT_EXAMPLES_WIREDTIGER_TRANSACTIONS_H_
