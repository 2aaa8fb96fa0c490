// What two processes must agree on to share a part, and the header that records it.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_LAYOUT_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_LAYOUT_H_

#include <array>
#include <atomic>
#include <cinttypes>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

template <class Part>
struct Placer;

struct NoOptions {};

template <class T, class... Others>
inline constexpr bool kIsOneOf = (std::same_as<T, Others> || ...);

struct Layout {
  struct Parameter {
    const char* name;
    std::uint64_t value;
  };

  template <class Policy>
  Layout with_policy() && {
    check_host<Policy>();
    parameters.push_back({"the size of the policy's cell", sizeof(AtomicU64<Policy>)});
    return std::move(*this);
  }

  template <class Lock>
  Layout with_lock() && {
    static_assert(!kIsOneOf<Lock, std::mutex, std::recursive_mutex, std::timed_mutex,
                            std::recursive_timed_mutex, std::shared_mutex, std::shared_timed_mutex>,
                  "mvcckit: the standard mutexes do not work across processes");
    parameters.push_back({"the size of the lock", sizeof(PartLock<Lock>)});
    realm = PartLock<Lock>::realm();
    return std::move(*this);
  }

  std::string_view name;
  std::vector<Parameter> parameters;
  LockRealm realm = {};
};

// Raise it whenever the shared state of any part changes its shape or meaning.
inline constexpr std::uint32_t kLayoutVersion = 11;

// The first bytes of memory that a part was created in: what it holds, and that it is complete.
// `magic` and `version` keep their places in every release. The header is never constructed, since
// another process may be looking at it already.
//
// `Word` is a 32-bit atomic. No policy's cell will do: it could wait on garbage, or write.
template <class Word>
class alignas(kPadding) RegionHeader {
 public:
  void unseal() { magic_.store(0, std::memory_order_relaxed); }

  void seal(const Layout& layout) {
    version_ = kLayoutVersion;
    pointer_size_ = sizeof(void*);
    name_size_ = static_cast<std::uint32_t>(layout.name.copy(name_.data(), name_.size()));
    for (std::size_t i = 0; i < layout.parameters.size(); ++i) {
      values_.at(i) = layout.parameters[i].value;
    }
    realm_ = {layout.realm.pid_namespace, layout.realm.library};
    // Pairs with the acquire in `mismatch`.
    magic_.store(kMagic, std::memory_order_release);
  }

  std::optional<Error> mismatch(const Layout& layout) const {
    // Pairs with the release in `seal`.
    if (magic_.load(std::memory_order_acquire) != kMagic) {
      return Error{Error::kNotCreated, "nothing has been created in this memory"};
    }
    if (version_ != kLayoutVersion) {
      return differs(Error::kWrongVersion, "the layout version", version_, kLayoutVersion);
    }
    const auto name = std::string_view(name_.data(), name_.size()).substr(0, name_size_);
    if (name != layout.name) {
      return make_error(Error::kWrongParameter, "the part is %.*s in the memory, but %.*s here",
                        static_cast<int>(name.size()), name.data(),
                        static_cast<int>(layout.name.size()), layout.name.data());
    }
    if (pointer_size_ != sizeof(void*)) {
      return differs(Error::kWrongParameter, "the size of a pointer", pointer_size_, sizeof(void*));
    }
    for (std::size_t i = 0; i < layout.parameters.size(); ++i) {
      const auto [what, here] = layout.parameters[i];
      if (values_.at(i) != here) return differs(Error::kWrongParameter, what, values_[i], here);
    }
    const auto clash = [](std::uint64_t a, std::uint64_t b) { return a != b && a != 0 && b != 0; };
    if (clash(realm_[0], layout.realm.pid_namespace)) {
      return make_error(
          Error::kWrongParameter,
          "the part was made in another PID namespace, and its default lock works only within one");
    }
    if (clash(realm_[1], layout.realm.library)) {
      return make_error(
          Error::kWrongParameter,
          "the part was made with another C library, and its default lock works only with one");
    }
    return std::nullopt;
  }

 private:
  static constexpr std::uint32_t kMagic = 0x6363766d;  // "mvcc"

  static Error differs(Error::Code code, const char* what, std::uint64_t there,
                       std::uint64_t here) {
    return make_error(code, "%s is %" PRIu64 " in the memory, but %" PRIu64 " here", what, there,
                      here);
  }

  Word magic_;
  std::uint32_t version_;
  std::uint32_t pointer_size_;
  std::uint32_t name_size_;
  std::array<char, 32> name_;
  std::array<std::uint64_t, 22> values_;
  std::array<std::uint64_t, 2> realm_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_LAYOUT_H_
