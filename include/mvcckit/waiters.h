// Sleeping until an xid has finished, or until a ring has a message.
//
//   if (!xid_waiters.wait(table, row.xid, 1s)) look_for_a_deadlock();
//   table.finish(xid); xid_waiters.notify(xid);       // in the row's writer
//
//   if (message_waiters.wait(subscriber, 1s)) subscriber.drain(on_message, on_reset);
//   ring.publish(message); message_waiters.notify();  // in the producer
//
// The waiters lie beside a table or ring, which does not know of them, so the engine calls `notify`
// itself. `notify` makes a system call only if a thread has begun to wait since the last `notify`.
// If the call is left out, as when a process dies, waiting threads notice the change within a
// second.
//
// A timeout is any std::chrono duration. With a timeout that is zero, negative or not a number,
// `wait` only asks. On Linux a waiting thread sleeps on a futex, and elsewhere it polls every 50
// microseconds.

#ifndef MVCCKIT_WAITERS_H_
#define MVCCKIT_WAITERS_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/signal.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/layout.h"

namespace mvcckit {

namespace internal {
template <class Word, std::size_t kSignals>
class BasicXidWaiters;
template <class Word>
class BasicMessageWaiters;
}  // namespace internal

// Lets threads sleep until an xid has finished. All threads that wait for an xid wake together:
// there is no queue, and no deadlock detection. Xids that are a multiple of 1,024 apart wake each
// other's threads, which sleep again.
//
// It is default-constructed, takes 4 KiB, holds no pointer and works across processes. It cannot be
// copied or moved. Every member is safe from many threads at once.
using XidWaiters = internal::BasicXidWaiters<internal::Futex, 1024>;

// Lets a ring's subscribers sleep until there is a message or a reset to read. It is
// default-constructed, holds no pointer and works across processes. Its memory must be writable,
// even if the ring is mapped read-only. It cannot be copied or moved. Every member is safe from
// many threads at once.
using MessageWaiters = internal::BasicMessageWaiters<internal::Futex>;

namespace internal {

// `Word` is what threads sleep on, and is a parameter for the models.
// Xids share `kSignals` words, so a waiter is woken in vain by one finish in that many.
template <class Word, std::size_t kSignals>
class alignas(kPadding) BasicXidWaiters {
 public:
  // Sleeps until `xid` is not running, and returns true, or returns false after `timeout`. `table`
  // is a TransactionTable, a CsnTable, or an engine's own table whose `is_running(xid)` takes the
  // lock under which xids finish. Blocking.
  [[nodiscard]] bool wait(auto& table, WideXid xid, std::chrono::duration<double> timeout) {
    return signal_of(xid).wait(timeout, [&] { return !table.is_running(std::uint64_t{xid}); });
  }

  // Wakes the threads that wait for the given xids. Call it after the table's `finish`. While no
  // thread waits, it costs one load for each xid. Wait-free.
  void notify(WideXid xid) { signal_of(xid).notify_after_seq_cst(); }
  void notify(WideXids xids) {
    for (const std::uint64_t xid : xids) notify(xid);
  }
  void notify(std::initializer_list<WideXid> xids) {
    for (const WideXid xid : xids) notify(xid);
  }

 private:
  friend struct Placer<BasicXidWaiters>;
  using Options = NoOptions;
  static Layout layout(Options /*none*/) { return {"XidWaiters", {}}; }

  Signal<Word>& signal_of(std::uint64_t xid) {
    return signals_[static_cast<std::size_t>(xid % kSignals)];
  }

  std::array<Signal<Word>, kSignals> signals_;
};

template <class Word>
class alignas(kPadding) BasicMessageWaiters {
 public:
  // Sleeps until `subscriber` has a message or a reset to read, and returns true, or returns false
  // after `timeout`. `subscriber` is a ring's Subscriber or a registry's Member. Blocking.
  [[nodiscard]] bool wait(const auto& subscriber, std::chrono::duration<double> timeout) {
    return signal_.wait(timeout, [&] { return subscriber.lag() != 0; });
  }

  // Wakes every waiting thread. Call it after the ring's `publish` or `reset_subscribers`. While no
  // thread waits, it costs one atomic addition. Wait-free.
  void notify() { signal_.notify(); }

 private:
  friend struct Placer<BasicMessageWaiters>;
  using Options = NoOptions;
  static Layout layout(Options /*none*/) { return {"MessageWaiters", {}}; }

  Signal<Word> signal_;
};

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_WAITERS_H_
