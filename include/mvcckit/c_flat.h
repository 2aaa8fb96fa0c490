// Flat snapshots and their reuse in C, for an engine that keeps its own table of transactions.
//
// A flat snapshot lies wholly in the caller's memory. It holds no pointer and needs no closing, and
// `memcpy` copies it. The memory must be aligned for a `uint64_t`, and a call on a misaligned copy
// aborts the process. Many threads may query a snapshot at once. Every function here is
// wait-free.

#ifndef MVCCKIT_C_FLAT_H_
#define MVCCKIT_C_FLAT_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mvcckit/c_base.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// A flat snapshot of 32-bit xids. Such xids wrap around, so any two that are compared must be less
// than 2^31 apart. No value is reserved: test for special xids, such as a frozen xid, first.
typedef struct mvcckit_flat32 mvcckit_flat32;

// Returns how many bytes a snapshot needs for `xids` running xids, subxids included. If no memory
// could be that large, the result is nearly SIZE_MAX.
size_t mvcckit_flat32_bytes_for(size_t xids);

// Writes a snapshot to `flat`, which points to `bytes` bytes of memory. In the snapshot, an xid had
// finished if it precedes `xmax` and is in neither `xids` nor `subxids`. Those arrays list the
// running transactions and subtransactions in any order, and need not outlive the call.
//
// Fails with MVCCKIT_MISUSE if `xmax` or a listed xid precedes `xmin`, or if the memory is null,
// misaligned or shorter than `mvcckit_flat32_bytes_for(xid_count + subxid_count)`.
MVCCKIT_CHECKED mvcckit_status mvcckit_flat32_create(mvcckit_flat32* flat, size_t bytes,
                                                     uint32_t xmin, uint32_t xmax,
                                                     const uint32_t* xids, size_t xid_count,
                                                     const uint32_t* subxids, size_t subxid_count);

// Returns how many bytes a copy of the snapshot needs, which is usually much less than
// `mvcckit_flat32_bytes_for`.
size_t mvcckit_flat32_size(const mvcckit_flat32* flat);

// Returns whether `xid` had committed or aborted when the snapshot was taken.
bool mvcckit_flat32_had_finished(const mvcckit_flat32* flat, uint32_t xid);

// Sets bit `i % 64` of `mask[i / 64]` to whether `xids[i]` had finished, for each `i` below
// `count`. `mask` must have `(count + 63) / 64` words. The last word's spare bits become zero.
void mvcckit_flat32_had_finished_each(const mvcckit_flat32* flat, const uint32_t* xids,
                                      size_t count, uint64_t* mask);

// Returns one answer for all xids from `least` to `greatest`, both included. It returns
// MVCCKIT_ASK_EACH if the answers differ, if it cannot tell cheaply, or if `greatest` precedes
// `least`.
mvcckit_verdict mvcckit_flat32_had_finished_between(const mvcckit_flat32* flat, uint32_t least,
                                                    uint32_t greatest);

// A flat snapshot of 64-bit xids, which never wrap around.
typedef struct mvcckit_flat64 mvcckit_flat64;

// Returns how many bytes a snapshot needs for `xids` running xids, subxids included.
size_t mvcckit_flat64_bytes_for(size_t xids);

// Writes a snapshot to `flat` as `mvcckit_flat32_create` does, and fails in the same ways. The
// memory must have `mvcckit_flat64_bytes_for(xid_count + subxid_count)` bytes.
MVCCKIT_CHECKED mvcckit_status mvcckit_flat64_create(mvcckit_flat64* flat, size_t bytes,
                                                     uint64_t xmin, uint64_t xmax,
                                                     const uint64_t* xids, size_t xid_count,
                                                     const uint64_t* subxids, size_t subxid_count);

// Returns how many bytes a copy of the snapshot needs.
size_t mvcckit_flat64_size(const mvcckit_flat64* flat);

// Returns whether `xid` had committed or aborted when the snapshot was taken.
bool mvcckit_flat64_had_finished(const mvcckit_flat64* flat, uint64_t xid);

// Sets a bit of `mask` for each xid that had finished, as `mvcckit_flat32_had_finished_each` does.
void mvcckit_flat64_had_finished_each(const mvcckit_flat64* flat, const uint64_t* xids,
                                      size_t count, uint64_t* mask);

// Returns one answer for a range of xids, as `mvcckit_flat32_had_finished_between` does.
mvcckit_verdict mvcckit_flat64_had_finished_between(const mvcckit_flat64* flat, uint64_t least,
                                                    uint64_t greatest);

// ---- Reuse of a snapshot without the engine's lock.
//
// These functions are for an engine that keeps its own table of transactions. The engine must:
//
// - Count its completions: add one to a counter in every critical section that ends an xid, even by
// an abort. Use a `memory_order_seq_cst` operation, or follow a plain increment with a full barrier
// before the lock is free.
//
// - Make a snapshot's xmax one past the highest finished xid, and list every running xid before it.
//
// - Give each connection a pin, which is the word in which it holds clean-up back. The pin is zero
// if it holds nothing back, and otherwise the xmin of a snapshot that the connection has taken.
//
// - Have its cleaner read the table's xmin first, and then the pins, with `memory_order_seq_cst`.
// The cleaner may briefly find a pin that it has passed already, and can then keep its last result.

// Returns whether a snapshot is still current, and if so pins it: `*pin` is then at or before the
// snapshot's `xmin`. After false, `*pin` is as it was, and the engine must take a new snapshot. An
// `xmin` of zero always gives false.
//
// `completions` points to the engine's counter, aligned to 8 bytes, and `then` is the counter's
// value when the snapshot was taken. To invalidate a snapshot, change the value that you stored
// with it. `pin` points to this connection's pin, which must be zero or no later than `xmin`.
// Wait-free.
MVCCKIT_CHECKED bool mvcckit_repin32(const uint64_t* completions, uint64_t then, uint32_t* pin,
                                     uint32_t xmin);

// Does the same as `mvcckit_repin32` for 64-bit xids. `pin` must be aligned to 8 bytes. Wait-free.
MVCCKIT_CHECKED bool mvcckit_repin64(const uint64_t* completions, uint64_t then, uint64_t* pin,
                                     uint64_t xmin);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

#define mvcckit_flat64_create(flat, bytes, xmin, xmax, ...)                                    \
  mvcckit_flat64_create(flat, bytes, MVCCKIT_INTERNAL_WIDE(xmin), MVCCKIT_INTERNAL_WIDE(xmax), \
                        __VA_ARGS__)
#define mvcckit_flat64_had_finished(flat, xid) \
  mvcckit_flat64_had_finished(flat, MVCCKIT_INTERNAL_WIDE(xid))
#define mvcckit_flat64_had_finished_between(flat, least, greatest)        \
  mvcckit_flat64_had_finished_between(flat, MVCCKIT_INTERNAL_WIDE(least), \
                                      MVCCKIT_INTERNAL_WIDE(greatest))
#define mvcckit_repin64(completions, then, pin, xmin) \
  mvcckit_repin64(completions, then, pin, MVCCKIT_INTERNAL_WIDE(xmin))

#endif

#endif  // MVCCKIT_C_FLAT_H_
