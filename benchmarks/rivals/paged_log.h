// The CSN log of PostgreSQL's patch: pages of 8 KiB in a few buffers, found as in its SLRU since
// version 17. In its favour, a missing page is copied from memory and not read from a file.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_PAGED_LOG_H_
#define MVCCKIT_BENCHMARKS_RIVALS_PAGED_LOG_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "benchmarks/rivals/locks.h"

namespace rivals {

class PagedCsnLog {
 public:
  PagedCsnLog(std::size_t xids, std::size_t buffers)
      : file_(xids / kPerPage + 1), banks_(buffers / kPerBank) {}

  // Before any lookup.
  void set(std::uint32_t xid, std::uint64_t csn) { file_[xid / kPerPage][xid % kPerPage] = csn; }

  std::uint64_t csn_of(std::uint32_t xid) {
    const std::uint32_t number = xid / kPerPage;
    Bank& bank = banks_[number % banks_.size()];
    if (const std::shared_lock guard(bank.lock); const Page* page = bank.find(number)) {
      return (*page)[xid % kPerPage];
    }
    const std::lock_guard guard(bank.lock);
    const auto victim = std::ranges::min_element(bank.last_used) - bank.last_used.begin();
    bank.numbers[static_cast<std::size_t>(victim)] = number + 1;
    return (*bank.find(number) = file_[number])[xid % kPerPage];
  }

 private:
  static constexpr std::uint32_t kPerPage = 1024;
  static constexpr std::size_t kPerBank = 16;
  using Page = std::array<std::uint64_t, kPerPage>;

  struct Bank {
    Page* find(std::uint32_t number) {
      for (std::size_t i = 0; i < kPerBank; ++i) {
        if (numbers[i] == number + 1) return last_used[i] = ++uses, &pages[i];
      }
      return nullptr;
    }

    SharedLock<> lock;
    std::uint64_t uses = 0;
    std::array<std::uint32_t, kPerBank> numbers{};  // Plus one, so that zero is none.
    std::array<std::uint64_t, kPerBank> last_used{};
    std::array<Page, kPerBank> pages{};
  };

  std::vector<Page> file_;
  std::vector<Bank> banks_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_PAGED_LOG_H_
