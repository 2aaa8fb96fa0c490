// The invalidation ring and its subscribers in C.

#ifndef MVCCKIT_C_RING_H_
#define MVCCKIT_C_RING_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mvcckit/c_base.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

// A view of a ring, which broadcasts messages of one size, such as cache invalidations, to its
// subscribers. It is safe from many threads at once, and any thread may publish. A producer never
// waits for a subscriber. A subscriber that falls more than `capacity` messages behind loses them,
// and gets a reset instead.
typedef struct mvcckit_ring mvcckit_ring;

// One connection's position in a ring. It belongs to one thread at a time.
typedef struct mvcckit_subscriber mvcckit_subscriber;

// A ring's sizes. The pointer to these options must not be null, and the library does not keep it.
typedef struct mvcckit_ring_options {
  // The size of each message in bytes, from 1 to 1,024. A message must hold no pointer.
  size_t message_size;

  // How many messages the ring keeps: a power of two, up to 2^20. Zero means 4,096.
  size_t capacity;

  // The most subscribers that can be open at once. Up to 2^20. Zero means 128.
  size_t max_subscribers;
} mvcckit_ring_options;

// Sets `*bytes` to the size of the memory that a ring needs. Fails with MVCCKIT_MISUSE if an option
// is invalid. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_bytes(const mvcckit_ring_options* options,
                                                  size_t* bytes);

// Creates a ring in the `bytes` bytes at `memory`, and sets `*ring` to a view of it. It overwrites
// the memory, which nobody may be using. Fails with MVCCKIT_MISALIGNED or MVCCKIT_TOO_SMALL, or
// with MVCCKIT_MISUSE if an option is invalid. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_create(void* memory, size_t bytes,
                                                   const mvcckit_ring_options* options,
                                                   mvcckit_ring** ring);

// Sets `*ring` to a view of the ring that `mvcckit_ring_create` has made in `memory`, and writes
// nothing there. Fails as that function does, or with MVCCKIT_NOT_CREATED or MVCCKIT_WRONG_VERSION,
// or with MVCCKIT_WRONG_PARAMETER unless every option matches the creator's. Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_attach(void* memory, size_t bytes,
                                                   const mvcckit_ring_options* options,
                                                   mvcckit_ring** ring);

// Frees the view, and changes nothing in the ring's memory. `ring` may be null. Wait-free.
void mvcckit_ring_close(mvcckit_ring* ring);

// Publishes `count` messages, which lie end to end at `messages` and become visible together.
// Publishing more than `capacity` at once resets every subscriber. Returns the position after the
// messages: a subscriber that has reached this position has had them, or a reset in their place.
// Blocking, but only on other producers.
uint64_t mvcckit_ring_publish(mvcckit_ring* ring, const void* messages, size_t count);

// Gives every subscriber a reset, in place of messages that a dead process failed to publish.
// Blocking, but only on other producers.
void mvcckit_ring_reset_subscribers(mvcckit_ring* ring);

// Wakes the subscriber that lags furthest, if it lags by more than `threshold` messages, and sets
// `*owner` to its owner. Returns false if there is no such subscriber. A woken subscriber is passed
// over until it has read what was published before it was woken. The call takes time linear in
// the most subscribers that have been open at once, so make it once for many messages. Lock-free.
MVCCKIT_CHECKED bool mvcckit_ring_wake_laggard(mvcckit_ring* ring, uint64_t threshold,
                                               uint64_t* owner);

// Closes the subscribers of the owner `dead`. Fails with MVCCKIT_MISUSE if `dead` is
// MVCCKIT_NO_OWNER or above. Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_ring_reclaim(mvcckit_ring* ring, uint64_t dead);

// Opens a subscriber that belongs to `owner`, which may be MVCCKIT_NO_OWNER, and sets `*subscriber`
// to it. The subscriber gets the messages that are published from now on. Fails with MVCCKIT_FULL
// while `max_subscribers` are open, and with MVCCKIT_MISUSE if `owner` is above MVCCKIT_NO_OWNER.
// Lock-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_open(mvcckit_ring* ring, uint64_t owner,
                                                       mvcckit_subscriber** subscriber);

// Closes and frees the subscriber. `subscriber` may be null. Wait-free.
void mvcckit_subscriber_close(mvcckit_subscriber* subscriber);

// Copies up to `room` unread messages to `messages`, in order, and sets `*count` to their number.
// `messages` must have `room * message_size` bytes, all of which the call may overwrite.
//
// If messages were lost, it moves past the newest message and returns MVCCKIT_RESET, and the caller
// must drop its whole cache. If there are unread messages, it fails with MVCCKIT_MISUSE for an
// impossible `room`, and for a subscriber that has been reclaimed or was inherited through `fork`.
// Wait-free.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_poll(mvcckit_subscriber* subscriber,
                                                       void* messages, size_t room, size_t* count);

// Returns the position of the subscriber's next message, counted in messages since the ring was
// created. Wait-free.
uint64_t mvcckit_subscriber_position(const mvcckit_subscriber* subscriber);

// Sleeps until `mvcckit_ring_wake_laggard` has chosen this subscriber, for `seconds` at most, and
// sets `*woken` to whether it has. Publishing alone wakes nobody. The choice stands until the
// subscriber has read what was published before it. If `seconds` is zero, negative or not a number,
// the call only asks. Fails with MVCCKIT_MISUSE if the subscriber has been reclaimed, or was
// inherited through `fork`. Blocking.
MVCCKIT_CHECKED mvcckit_status mvcckit_subscriber_wait(mvcckit_subscriber* subscriber,
                                                       double seconds, bool* woken);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#ifdef __cplusplus
}
#endif

#endif  // MVCCKIT_C_RING_H_
