// What SSI and the sources of snapshots tell each other, so that neither depends on the other.

#ifndef MVCCKIT_INTERNAL_BASE_SSI_SEAM_H_
#define MVCCKIT_INTERNAL_BASE_SSI_SEAM_H_

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>

namespace mvcckit::internal {

// What a census learns from an Ssi. Both times are in the Ssi's clock.
struct SerialTimes {
  std::uint64_t now;  // A transaction that begins from then on takes its snapshot after the call.
  std::uint64_t oldest;  // No transaction that must still report missed writers began earlier.
};

// One of our tables, as the source of SSI's time, or none.
class TableRef {
 public:
  TableRef() = default;

  template <class Table>
    requires requires(const Table& table) { table.core().now().rank; }
  TableRef(const Table* table) {
    if (table == nullptr) return;
    table_ = table;
    rank_ = [](const void* it) { return static_cast<const Table*>(it)->core().now().rank; };
    identity_ = table->core().identity();
  }

  explicit operator bool() const { return table_ != nullptr; }
  std::uint64_t rank() const { return rank_(table_); }  // How many xids have finished.
  std::uint64_t identity() const { return identity_; }

 private:
  const void* table_ = nullptr;
  std::uint64_t (*rank_)(const void*) = nullptr;
  std::uint64_t identity_ = 0;
};

// What SSI learns of a snapshot: whether it may lack a writer of which SSI has no trace, and from a
// handle also its table's identity and its rank.
struct SnapshotOrigin {
  enum Kind : std::uint8_t {
    kOrdinary,
    kInDoubt,   // It lacks an xid below `first_own_xid`, from before a restart or a promotion.
    kImported,  // It is older than the call that gave it.
    kFollower,  // Its writers are on the primary.
  };

  static constexpr std::uint64_t kNoRank = ~std::uint64_t{0};

  Kind kind = kOrdinary;
  std::uint64_t first_own_xid = 0;
  std::uint64_t table = 0;
  std::uint64_t rank = kNoRank;
};

// The snapshots that one thread has taken and that were not ordinary.
class OriginReports {
 public:
  // Each binary may have its own copy of a thread's variable. So a part keeps the function of the
  // binary that made it.
  using Finder = OriginReports& (*)();
  static OriginReports& of_this_thread() {
    thread_local OriginReports reports;
    return reports;
  }

  void add(const SnapshotOrigin& origin) {
    last_of_kind_[origin.kind] = ++count_;
    if (origin.kind == SnapshotOrigin::kInDoubt) first_own_xid_ = origin.first_own_xid;
  }

  std::uint64_t count() const { return count_; }

  // The gravest of those after the first `count`.
  SnapshotOrigin worst_after(std::uint64_t count) const {
    if (last_of_kind_[SnapshotOrigin::kFollower] > count) return {SnapshotOrigin::kFollower};
    if (last_of_kind_[SnapshotOrigin::kImported] > count) return {SnapshotOrigin::kImported};
    return last_of_kind_[SnapshotOrigin::kInDoubt] > count
               ? SnapshotOrigin{SnapshotOrigin::kInDoubt, first_own_xid_}
               : SnapshotOrigin();
  }

 private:
  std::uint64_t count_ = 0;
  std::array<std::uint64_t, 4> last_of_kind_{};
  std::uint64_t first_own_xid_ = 0;
};

template <class T>
inline constexpr bool kHasOrigin = requires(const T& handle) {
  { handle.origin() } -> std::same_as<std::optional<SnapshotOrigin>>;
};

// Finds the origin of the snapshot that an engine's function takes, whatever that function returns.
class OriginWatch {
 public:
  explicit OriginWatch(const OriginReports& reports) : reports_(reports), count_(reports.count()) {}

  // For what has been reported since this watch was made.
  SnapshotOrigin origin() const { return reports_.worst_after(count_); }

  // A handle that knows its origin knows best, since it may come from another thread or binary, or
  // from before the call.
  template <class Returned>
  SnapshotOrigin origin_of(const Returned& returned) const {
    if constexpr (kHasOrigin<Returned>) {
      const std::optional<SnapshotOrigin> known = returned.origin();
      return known ? *known : origin();
    } else if constexpr (requires {
                           returned.has_value();
                           requires kHasOrigin<decltype(*returned)>;
                         }) {
      return returned.has_value() ? origin_of(*returned) : origin();
    } else {
      return origin();
    }
  }

 private:
  const OriginReports& reports_;
  std::uint64_t count_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_SSI_SEAM_H_
