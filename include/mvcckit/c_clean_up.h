// Garbage collection on a table in C: horizons, pins, the census and expiry.
//
// *Background work*, such as a checkpoint or a vacuum, writes and reads only its own data. Its xids
// and snapshots hold back the *full horizon*, and not the *main horizon*. So the engine cleans up
// that data below the full horizon or by a census, and all other data below the main horizon.

#ifndef MVCCKIT_C_CLEAN_UP_H_
#define MVCCKIT_C_CLEAN_UP_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mvcckit/c_base.h"
#include "mvcckit/c_table.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// Moves the horizon as far as it can go, and sets `*horizon` to it. Every live or future snapshot
// says that every xid below the horizon had finished, so a row version that such an xid replaced
// and committed can be removed. The horizon never goes back. The call takes time linear in
// the most readers that have been open at once, so make it once for a round of clean-up. Lock-free:
// while another caller has the horizon's lock, it gives the horizon as it stands.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_advance_horizon(mvcckit_table* table,
                                                             uint64_t* horizon);

// What `mvcckit_table_advance_horizons` gives. No field ever goes back, and each is at most the
// next.
typedef struct mvcckit_horizons {
  // The horizon that counts background work too, as `mvcckit_table_advance_horizon` gives it.
  uint64_t full;

  // The horizon for data that no background work writes or reads. Every xid below it, other than a
  // background xid, has finished in every live or future snapshot of an ordinary reader.
  uint64_t main;

  // Every xid below this one has finished, other than a background xid.
  uint64_t oldest_running;
} mvcckit_horizons;

// Acts as `mvcckit_table_advance_horizon` does, and also moves the main horizon. While a background
// xid runs, the main horizon lags by up to one call, and by twice the age of the oldest snapshot.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_advance_horizons(mvcckit_table* table,
                                                              mvcckit_horizons* horizons);

// ---- Pins, which hold clean-up back without a snapshot.
//
// Each pin takes one of `max_readers`, so opening one fails with MVCCKIT_FULL while as many readers
// and pins are open. It fails with MVCCKIT_MISUSE if `owner` is above MVCCKIT_NO_OWNER.

// A hold on the past, for a backup or a replica.
typedef struct mvcckit_standing_pin mvcckit_standing_pin;

// Opens a pin that keeps every version which `xid` or a later xid has replaced or will replace.
// Fails with MVCCKIT_HORIZON_PASSED if a horizon or a census has passed `xid`. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_pin_at(mvcckit_table* table, uint64_t xid,
                                                    uint64_t owner, mvcckit_standing_pin** pin);

// Opens a pin that keeps every version which a later snapshot sees. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_pin_now(mvcckit_table* table, uint64_t owner,
                                                     mvcckit_standing_pin** pin);

// Moves the pin to `xid`. Moving back fails as `mvcckit_table_pin_at` does, and the pin then stays
// where it was. Wait-free forwards, and blocking backwards.
MVCCKIT_CHECKED mvcckit_status mvcckit_standing_pin_move_to(mvcckit_standing_pin* pin,
                                                            uint64_t xid);

// Closes and frees the pin. `pin` may be null. Wait-free.
void mvcckit_standing_pin_close(mvcckit_standing_pin* pin);

// A hold for one connection's reads that take no snapshot, as at read uncommitted.
typedef struct mvcckit_read_pin mvcckit_read_pin;

// Opens a pin that holds nothing back yet. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_read_pin_open(mvcckit_table* table, uint64_t owner,
                                                     mvcckit_read_pin** pin);

// Until the pin is released, clean-up removes no version for having been replaced, if the caller
// has found it to be its row's newest after this call. The caller reads the row under its latch, or
// with seq_cst loads. The pin does not keep a version whose own xid aborts, nor the record of a
// delete. The call does nothing if the pin is held already, and aborts the process if the pin has
// been reclaimed or was inherited through `fork`. Lock-free.
void mvcckit_read_pin_hold(mvcckit_read_pin* pin);

// Stops holding anything back. It aborts the process where `mvcckit_read_pin_hold` does. Wait-free.
void mvcckit_read_pin_release(mvcckit_read_pin* pin);

// Closes and frees the pin. `pin` may be null. Wait-free.
void mvcckit_read_pin_close(mvcckit_read_pin* pin);

// ---- The census, which also frees versions that were created and replaced between two snapshots.

// A list of a table's live snapshots, which tells a cleaner which versions to keep. Keep one from
// round to round. No other call on it may overlap a take. The other calls are wait-free, and safe
// from many threads at once.
typedef struct mvcckit_census mvcckit_census;

// Makes a census that needs every version until it is taken.
MVCCKIT_CHECKED mvcckit_status mvcckit_census_open(mvcckit_census** census);

// Frees the census. `census` may be null.
void mvcckit_census_close(mvcckit_census* census);

// Finds the table's live snapshots in every process, and advances its full horizon. From now on, an
// import or a standing pin fails if it would need a version that this census does not need. If the
// call fails, the last answers stand. Fails with MVCCKIT_MISUSE if an SSI has been created on the
// table; use `mvcckit_ssi_take_census` then. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_census_take(mvcckit_census* census, mvcckit_table* table);

// What a census has to know of one version of a row.
typedef struct mvcckit_row_version {
  uint64_t xid;     // The xid that wrote the version.
  bool is_delete;   // Whether the version says that the row has been deleted.
  bool is_aborted;  // Whether the xid has aborted. Always false if aborts remove their versions.
} mvcckit_row_version;

// Sets `stays[i]` to whether `versions[i]` has to stay. Those are all `count` versions of one row,
// oldest first. Removing the others in that order never changes what a snapshot reads. Call it
// under the row's latch.
void mvcckit_census_decide(const mvcckit_census* census, const mvcckit_row_version* versions,
                           size_t count, bool* stays);

// Returns the full horizon as of the last take.
uint64_t mvcckit_census_horizon(const mvcckit_census* census);

// ---- Finding the readers that hold clean-up back, and expiring them.

// What a monitor can know of one reader or pin.
typedef struct mvcckit_reader_state {
  // The id that `mvcckit_table_expire` takes.
  uint64_t id;

  // The owner, or MVCCKIT_NO_OWNER.
  uint64_t owner;

  // How many xids have finished since the reader's oldest snapshot was taken or the read pin was
  // held, or have begun since the standing pin's xid. It is zero if the reader or pin holds
  // nothing.
  uint64_t age;

  // Whether it is an expirable reader that has not been expired.
  bool can_expire;
} mvcckit_reader_state;

// Writes the open readers and pins to `readers`, with the greatest age first, and sets `*count` to
// their number. Fails with MVCCKIT_TOO_SMALL if there are more than `room`, and then sets only
// `*count`. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_table_readers(const mvcckit_table* table,
                                                     mvcckit_reader_state* readers, size_t room,
                                                     size_t* count);

// Expires a reader from any thread or process, so that its present snapshots hold nothing back.
// Returns false, and does nothing, unless `id` names an open expirable reader. Wait-free.
bool mvcckit_table_expire(mvcckit_table* table, uint64_t id);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

#define mvcckit_table_pin_at(table, xid, ...) \
  mvcckit_table_pin_at(table, MVCCKIT_INTERNAL_WIDE(xid), __VA_ARGS__)
#define mvcckit_standing_pin_move_to(pin, xid) \
  mvcckit_standing_pin_move_to(pin, MVCCKIT_INTERNAL_WIDE(xid))

#endif

#endif  // MVCCKIT_C_CLEAN_UP_H_
