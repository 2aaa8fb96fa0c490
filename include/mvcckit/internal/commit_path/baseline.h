// Which xids had not finished at one position of the finish log, as a bitmap in a buffer.
//
// Words are numbered by xid / 64, and a set bit is an xid that had not finished. The words from
// `base` up to that of xmax are dense. Each earlier word that may have a bit is an old word, which
// is kept with its number. The buffer holds the rank, xmax, `base`, the count of old words, the
// log CSN and the count of committed xids, then the old words, and then the dense ones.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_BASELINE_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_BASELINE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/internal/commit_path/editions.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/buffers.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"

namespace mvcckit::internal {

// A view. Its buffer may be reused at any time. Reading then stays in bounds, but gives garbage
// until `is_intact` has been checked.
template <class Policy>
class Baseline {
  static constexpr std::size_t kHeader = 6;

 public:
  // The most words that a buffer needs. Besides the running xids' words, a fold may make old words
  // of all that was dense and all that the tail adds, and so may the fold before it.
  static std::size_t capacity(const TableSizes& sizes) {
    const std::size_t tail = (1 + FinishLog<Policy>::kBatches) * sizes.max_running + sizes.log;
    const std::size_t span = (8 * sizes.max_running + tail) / 64 + 4;
    return kHeader + 2 * (sizes.max_running + 2 * span);
  }

  // Lock-free.
  static Baseline latest(const Editions<Policy>& versions) {
    for (;;) {
      Buffer<Policy> buffer = versions.latest();
      Moment start{Editions<Policy>::number_of(buffer), buffer[0], buffer[1], buffer[4], buffer[5]};
      Baseline baseline(buffer, start, buffer[2], static_cast<std::size_t>(buffer[3]));
      if (buffer.is_intact()) return baseline;
    }
  }

  // These three are always right.
  const Moment& start() const { return start_; }
  std::uint64_t base() const { return base_; }
  std::uint64_t end() const { return start_.xmax / 64 + 1; }  // Of the dense words.

  bool is_intact() const { return buffer_.is_intact(); }

  // `word` is from `base` on, and before `end`.
  std::uint64_t dense(std::uint64_t word) const { return buffer_[index_of_dense(word)]; }

  // Calls visit(word, bits) for each old word that has a bit, oldest first, while it returns true.
  void for_each_old(auto visit) const {
    for (std::size_t at = kHeader; at < kHeader + 2 * old_count_; at += 2) {
      const std::uint64_t bits = buffer_[at + 1];
      if (bits != 0 && !visit(buffer_[at], bits)) return;
    }
  }

  std::uint64_t unfinished(std::uint64_t word) const {
    if (word >= end()) return kAllRunning;
    const std::size_t at = index_of(word);
    return at == 0 ? 0 : buffer_[at];
  }

  bool has_finished(std::uint64_t xid) const {
    xid = std::min(xid, start_.xmax);  // Whose bit is set. This spares `unfinished` a branch that
                                       // is hard to predict.
    return (unfinished(xid / 64) & bit_of(xid)) == 0;
  }

  // The rest is for the writer of a draft.

  static Buffer<Policy> write_first(auto& draft, std::uint64_t position, const TableStart& start) {
    const std::uint64_t base = start.next_xid / 64;
    Buffer<Policy> out = draft.start(position, kHeader + 2 * start.running.size() + 1);
    std::size_t at = kHeader;
    std::uint64_t dense = ~(bit_of(start.next_xid) - 1);
    for_each_word(start.running, [&](std::uint64_t word, std::uint64_t bits) {
      word < base ? append(out, at, word, bits) : void(dense |= bits);
    });
    out.set(at, dense);
    return Baseline(out, {position, start.rank(), start.next_xid, start.log_csn}, base,
                    (at - kHeader) / 2)
        .with_header()
        .buffer_;
  }

  // Copies this baseline to `draft`, in the shape for `target`. The caller then checks that this
  // one is intact, and clears the bits of the xids that finished in between.
  Baseline copy_to(auto& draft, const Moment& target, std::uint64_t lag) const {
    const std::uint64_t new_end = target.xmax / 64 + 1;
    const auto words = static_cast<std::size_t>(new_end - base_);
    Buffer<Policy> out = draft.start(target.position, kHeader + 2 * (old_count_ + words));
    std::size_t at = kHeader;
    for_each_old([&](std::uint64_t word, std::uint64_t bits) {
      append(out, at, word, bits);
      return true;
    });
    std::uint64_t word = base_;
    for (; word + 1 < new_end; ++word) {
      const std::uint64_t bits = word < end() ? dense(word) : kAllRunning;
      if (bits == 0) continue;
      if ((word + 1) * 64 + lag > target.xmax) break;
      append(out, at, word, bits);
    }
    Baseline copy(out, target, word, (at - kHeader) / 2);
#pragma GCC unroll 4
    for (const std::uint64_t last = end(); word < last; ++word) out.set(at++, dense(word));
    for (; word < new_end; ++word) out.set(at++, kAllRunning);
    return copy.with_header();
  }

  void clear(std::uint64_t xid) const {
    const std::size_t at = index_of(xid / 64);
    if (at != 0) buffer_.set(at, buffer_[at] & ~bit_of(xid));
  }

  const Buffer<Policy>& buffer() const { return buffer_; }

 private:
  static constexpr std::uint64_t kAllRunning = ~std::uint64_t{0};

  Baseline(Buffer<Policy> buffer, Moment start, std::uint64_t base, std::size_t old_count)
      : buffer_(buffer), start_(start), base_(base), old_count_(old_count) {}

  static void append(const Buffer<Policy>& out, std::size_t& at, std::uint64_t word,
                     std::uint64_t bits) {
    out.set(at++, word);
    out.set(at++, bits);
  }

  const Baseline& with_header() const {
    buffer_.set(0, start_.rank);
    buffer_.set(1, start_.xmax);
    buffer_.set(2, base_);
    buffer_.set(3, old_count_);
    buffer_.set(4, start_.log_csn);
    buffer_.set(5, start_.committed);
    return *this;
  }

  std::size_t index_of_dense(std::uint64_t word) const {
    return kHeader + 2 * old_count_ + static_cast<std::size_t>(word - base_);
  }

  // Where the bits of `word` are, which is before `end`. Zero if they are all clear.
  std::size_t index_of(std::uint64_t word) const {
    if (word >= base_) [[likely]] {
      return index_of_dense(word);
    }
    const std::size_t at = buffer_.lower_bound(kHeader, old_count_, word);
    return at < index_of_dense(base_) && buffer_[at] == word ? at + 1 : 0;
  }

  Buffer<Policy> buffer_;
  Moment start_;
  std::uint64_t base_;
  std::size_t old_count_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_BASELINE_H_
