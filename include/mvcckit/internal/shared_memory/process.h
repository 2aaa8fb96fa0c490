// Tells the process that made an object from a child that has inherited the object.
//
// The process marks a page that the kernel wipes in every child, so the answer costs a load and a
// comparison. Where there is no such page, it costs a call of `getpid`. Neither way needs a fork
// handler, which `_Fork` and `clone` would bypass, and which could run after the engine's own.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_PROCESS_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_PROCESS_H_

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cstdint>

namespace mvcckit::internal {

// Returns the page in the atomic `latest` if it is marked, and otherwise replaces it with `mark()`.
// So an ancestor's page stays blank for ever. Threads that race here each mark a page.
auto marked_page(auto& latest, auto is_marked, auto mark) {
  // Pairs with the release below: who finds a page sees its mark.
  auto page = latest.load(std::memory_order_acquire);
  if (is_marked(page)) return page;
  page = mark();
  // Pairs with the acquire above.
  latest.store(page, std::memory_order_release);
  return page;
}

class Process {
 public:
  // For an object that is on the heap with all that it refers to. A child has its own copy of all
  // that, so the object is never inherited.
  Process() = default;

  static Process current() {
    static std::atomic<const Id*> latest{&kBlank};
    const Id* const page =
        marked_page(latest, [](const Id* each) { return *each == kMark; }, mark_a_page);
    return {page, *page == kMark ? kMark : pid()};
  }

  bool is_ancestor() const { return !is_marked() && has_another_pid(); }

  // True only if it is no ancestor. Unlike that question, it makes no call.
  bool is_marked() const { return *page_ == kMark; }

 private:
  // A process id, or one of two values that no process has. It is a type of its own, so that a loop
  // need not load it again after each store of a number.
  enum class Id : std::int64_t {};
  static constexpr Id kBlank{0};
  static constexpr Id kMark{-1};

  Process(const Id* page, Id id) : page_(page), id_(id) {}

  [[gnu::cold, gnu::noinline, gnu::pure]] bool has_another_pid() const noexcept {
    return pid() != id_;
  }

  static Id pid() {
#ifdef _WIN32
    return kBlank;  // There is no fork.
#else
    return Id{::getpid()};
#endif
  }

  // Returns `&kBlank` if the system gives no page that it wipes. A page is never unmapped.
  static const Id* mark_a_page() {
#ifdef MADV_WIPEONFORK
    static std::atomic<bool> cannot_wipe{false};
    if (cannot_wipe.load(std::memory_order_relaxed)) return &kBlank;
    void* const page =
        ::mmap(nullptr, sizeof(Id), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return &kBlank;
    // An emulator may accept any advice and ignore it, which shows if it accepts nonsense too.
    if (::madvise(page, sizeof(Id), -1) != 0 && ::madvise(page, sizeof(Id), MADV_WIPEONFORK) == 0) {
      return &(*static_cast<Id*>(page) = kMark);
    }
    cannot_wipe.store(true, std::memory_order_relaxed);
    ::munmap(page, sizeof(Id));
#endif
    return &kBlank;
  }

  const Id* page_ = &kMark;  // A pointer, since a plug-in may have a page of its own.
  Id id_ = kMark;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_PROCESS_H_
