// Sleeping until an xid has finished, or until a ring has a message.
//
//   if (!xid_waiters.wait(table, row.xid, 1s)) look_for_a_deadlock();
//   table.finish(xid); xid_waiters.notify(xid);       // in the row's writer
//
//   if (message_waiters.wait(subscriber, 1s)) subscriber.drain(on_message, on_reset);
//   ring.publish(message); message_waiters.notify();  // in the producer
//
// Each lies beside its table or ring, holds no pointer, and works across processes. Every member is
// safe from many threads at once. `notify` is wait-free, and makes a system call only if someone
// has begun to wait since the last one. If it is left out, as when a process dies, waiters learn
// the truth within a second. A timeout is any std::chrono duration; one of zero or less only
// asks.

#ifndef MVCCKIT_WAITERS_H_
#define MVCCKIT_WAITERS_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/base/signal.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/shared_memory/layout.h"

namespace mvcckit {

namespace internal {
template <class Word, std::size_t kSignals>
class BasicXidWaiters;
template <class Word>
class BasicMessageWaiters;
}  // namespace internal

// Their members are below. The word that threads sleep on is a parameter there for the models.
using XidWaiters = internal::BasicXidWaiters<internal::Futex, 1024>;
using MessageWaiters = internal::BasicMessageWaiters<internal::Futex>;

namespace internal {

// Xids share `kSignals` words, so a waiter is woken in vain by one finish in that many.
template <class Word, std::size_t kSignals>
class alignas(kPadding) BasicXidWaiters {
 public:
  // Whether `xid` stopped running in time. `table` is one of ours, or an engine's own whose
  // `is_running(xid)` takes the lock under which xids finish.
  [[nodiscard]] bool wait(auto& table, WideXid xid, std::chrono::duration<double> timeout) {
    return signal_of(xid).wait(timeout, [&] { return !table.is_running(std::uint64_t{xid}); });
  }

  // After `finish`. While nobody waits it is one load for each xid.
  void notify(WideXid xid) { signal_of(xid).notify_after_seq_cst(); }
  void notify(WideXids xids) {
    for (const std::uint64_t xid : xids) notify(xid);
  }
  void notify(std::initializer_list<WideXid> xids) {
    for (const WideXid xid : xids) notify(xid);
  }

 private:
  friend struct Sharing<BasicXidWaiters>;
  using Options = NoOptions;
  static Layout layout(Options /*none*/) { return {"XidWaiters", sizeof(BasicXidWaiters), {}}; }

  Signal<Word>& signal_of(std::uint64_t xid) {
    return signals_[static_cast<std::size_t>(xid % kSignals)];
  }

  std::array<Signal<Word>, kSignals> signals_;
};

template <class Word>
class alignas(kPadding) BasicMessageWaiters {
 public:
  // Whether `subscriber` had a message or a reset to read in time.
  [[nodiscard]] bool wait(const auto& subscriber, std::chrono::duration<double> timeout) {
    return signal_.wait(timeout, [&] { return subscriber.lag() != 0; });
  }

  // After `publish` or `reset_subscribers`. While nobody waits it is one atomic addition.
  void notify() { signal_.notify(); }

 private:
  friend struct Sharing<BasicMessageWaiters>;
  using Options = NoOptions;
  static Layout layout(Options /*none*/) {
    return {"MessageWaiters", sizeof(BasicMessageWaiters), {}};
  }

  Signal<Word> signal_;
};

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_WAITERS_H_
