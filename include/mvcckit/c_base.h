// What every part of the C interface shares: statuses, xids, owners and memory. c_api.h has the
// rules for all calls.

#ifndef MVCCKIT_C_BASE_H_
#define MVCCKIT_C_BASE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// Makes the compiler warn if a function's result is ignored.
#define MVCCKIT_CHECKED __attribute__((warn_unused_result))

// The outcome of a call. Later releases may add codes.
typedef enum mvcckit_status {
  MVCCKIT_OK,               // The call succeeded.
  MVCCKIT_MISALIGNED,       // The memory does not start on a multiple of MVCCKIT_SHARED_ALIGNMENT.
  MVCCKIT_TOO_SMALL,        // The memory, its file or an array is shorter than the call needs.
  MVCCKIT_NOT_CREATED,      // Nothing has been created in the memory, or not yet.
  MVCCKIT_WRONG_VERSION,    // The memory was created by a release with another layout.
  MVCCKIT_WRONG_PARAMETER,  // The memory holds another part or options, or another PID namespace.
  MVCCKIT_FULL,             // A capacity is used up.
  MVCCKIT_NO_MEMORY,        // An allocation failed, and nothing has changed.
  MVCCKIT_MISUSE,           // The call broke its contract, and nothing has changed.
  MVCCKIT_RESET,            // The subscriber has lost messages, and must drop its whole cache.
  MVCCKIT_BAD_RECORD,       // A prepared record is damaged, or where a table starts.
  MVCCKIT_HORIZON_PASSED,   // What the xid or snapshot needs may have been cleaned up.
  MVCCKIT_BAD_SNAPSHOT,     // The snapshot is malformed, or is not valid for this table or call.
  MVCCKIT_EXPIRED,          // The snapshot's reader has been expired.
  MVCCKIT_REFUSED,          // SSI has refused the transaction, which has to roll back.
} mvcckit_status;

// Returns a text that says why the calling thread's last failed call failed. The library owns the
// text, and the thread's next failure overwrites it. Wait-free.
const char* mvcckit_message(void);

// Returns the 64-bit xid nearest to `recent` whose low half is `xid`, or zero if that xid would be
// negative. `recent` is typically the table's next xid or a snapshot's xmax. Wait-free.
uint64_t mvcckit_widen_xid(uint32_t xid, uint64_t recent);

// A snapshot's answer for a whole range of xids, such as the xids on a page of rows.
typedef enum mvcckit_verdict {
  MVCCKIT_NONE_FINISHED,  // No xid in the range had finished.
  MVCCKIT_ALL_FINISHED,   // Every xid in the range had finished.
  MVCCKIT_ASK_EACH,       // The answers may differ, so ask about each xid.
} mvcckit_verdict;

// ---- Parts in the caller's memory, which processes may share.
//
// A part is a table, a ring or an SSI. One process creates the part, and any other attaches to it,
// at any address. Each gets a view of the part, which is safe from many threads at once, and which
// a child of `fork` may use. The memory stays the caller's, and must stay mapped while any view, or
// anything opened on one, uses it. It is no storage format, so create the part anew after a
// restart.
//
// A reader, pin, subscriber or session belongs to one thread at a time, and to the process that
// opened it. It may outlive its view.

// A part's memory must start on a multiple of this many bytes. Every part's size is a multiple too,
// so parts can lie end to end.
#define MVCCKIT_SHARED_ALIGNMENT 128

// The owner of an xid, or of anything opened on a part, that is never reclaimed. Any other owner is
// a lower number that the engine chooses, such as a process id, so that it can clean up after a
// dead process. One caller at a time may clean up after an owner, and must do so before that
// owner's number is used again.
#define MVCCKIT_NO_OWNER (UINT64_MAX - 1)

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#else

// A 32-bit xid would convert silently, and mean another transaction once the xids have wrapped.
#define MVCCKIT_INTERNAL_WIDE(xid)                                                  \
  ((void)sizeof(struct {                                                            \
     _Static_assert(_Generic((xid), uint32_t: 0, default: 1),                       \
                    "mvcckit: this call takes 64-bit xids; use mvcckit_widen_xid"); \
     char unused;                                                                   \
   }),                                                                              \
   (xid))
#define mvcckit_widen_xid(xid, recent) mvcckit_widen_xid(xid, MVCCKIT_INTERNAL_WIDE(recent))

#endif

#endif  // MVCCKIT_C_BASE_H_
