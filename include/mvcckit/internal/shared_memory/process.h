// Tells the process that made an object from a child that has inherited the object through `fork`.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_PROCESS_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_PROCESS_H_

#ifndef _WIN32
#include <pthread.h>
#endif

#include <cstdint>

#include "mvcckit/misuse.h"

namespace mvcckit::internal {

class Process {
 public:
  // For an object that is on the heap with all that it refers to. A child has its own copy of all
  // that, so the object is never inherited.
  Process() = default;

  static Process current() {
    // Only a child writes it, before it can have a second thread.
    static Forks forks{};
#ifndef _WIN32
    static const int error = pthread_atfork(
        nullptr, nullptr, [] { forks = Forks{static_cast<std::uint64_t>(forks) + 1}; });
    if (error != 0) misuse("pthread_atfork failed with error %d", error);
#endif
    return Process(forks);
  }

  bool is_ancestor() const { return *forks_ != then_; }

 private:
  // A type of its own, so that a loop need not load it again after each store of a number.
  enum class Forks : std::uint64_t {};

  static constexpr Forks kNever{};

  explicit Process(const Forks& forks) : forks_(&forks), then_(forks) {}

  const Forks* forks_ = &kNever;  // A pointer, since a plug-in may have a counter of its own.
  Forks then_{};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_PROCESS_H_
