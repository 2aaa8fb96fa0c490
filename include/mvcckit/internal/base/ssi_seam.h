// What SSI and the sources of snapshots tell each other, so that neither depends on the other.

#ifndef MVCCKIT_INTERNAL_BASE_SSI_SEAM_H_
#define MVCCKIT_INTERNAL_BASE_SSI_SEAM_H_

#include <concepts>
#include <cstdint>
#include <optional>

namespace mvcckit::internal {

// What a census learns from an Ssi. Both times are in the Ssi's clock.
struct SerialTimes {
  std::uint64_t now;  // A transaction that begins from then on takes its snapshot after the call.
  std::uint64_t oldest;  // No transaction that must still report missed writers began earlier.
};

// What SSI learns of a snapshot: whether it may lack a writer of which SSI has no trace.
struct SnapshotOrigin {
  enum Kind : std::uint8_t {
    kOrdinary,
    kInDoubt,   // It lacks an xid below `first_own_xid`, from before a restart or a promotion.
    kImported,  // It is older than the call that gave it.
    kFollower,  // Its writers are on the primary.
  };

  Kind kind = kOrdinary;
  std::uint64_t first_own_xid = 0;
};

// Finds the origin of the snapshot that an engine's function takes, whatever that function returns.
// A source reports each snapshot that is not ordinary to the thread that asked for it.
class OriginWatch {
 public:
  static void report(const SnapshotOrigin& origin) {
    ++reports.count;
    reports.last = origin;
  }

  // For what has been reported since this watch was made.
  SnapshotOrigin origin() const {
    return reports.count != count_ ? reports.last : SnapshotOrigin();
  }

  // A handle knows best, since it may come from another thread or binary, or from before the call.
  template <class Returned>
  SnapshotOrigin origin_of(const Returned& returned) const {
    if constexpr (kIsHandle<Returned>) {
      const std::optional<SnapshotOrigin> known = returned.origin();
      return known ? *known : origin();
    } else if constexpr (requires {
                           returned.has_value();
                           requires kIsHandle<decltype(*returned)>;
                         }) {
      return returned.has_value() ? origin_of(*returned) : origin();
    } else {
      return origin();
    }
  }

 private:
  struct Reports {
    std::uint64_t count;
    SnapshotOrigin last;
  };

  template <class T>
  static constexpr bool kIsHandle = requires(const T& handle) {
    { handle.origin() } -> std::same_as<std::optional<SnapshotOrigin>>;
  };

  static inline thread_local Reports reports{};

  std::uint64_t count_ = reports.count;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_SSI_SEAM_H_
