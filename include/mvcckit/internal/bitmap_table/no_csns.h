// What a Committer asks of a table, for one that keeps no CSNs.

#ifndef MVCCKIT_INTERNAL_BITMAP_TABLE_NO_CSNS_H_
#define MVCCKIT_INTERNAL_BITMAP_TABLE_NO_CSNS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/finish_log.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

struct NoCsns {
  using Stamp = void;  // What `finish` returns.
  static constexpr bool kHasReceipts = false;

  struct Receipt {
    // The rank of the `finish`, once a baseline has passed its entry.
    static std::uint64_t rank() { return 0; }
  };

  static std::size_t bytes_for(const TableOptions& /*options*/) { return 0; }
  NoCsns(Region& /*region*/, const TableOptions& /*options*/, std::uint64_t /*first_xid*/,
         const auto& /*pins*/) {}

  // Comes before an entry beyond the frontier is filled. Without a receipt it is not.
  static std::optional<Receipt> try_receipt(std::uint64_t /*position*/) { return Receipt(); }

  // Returns what a fold calls for each xid. Folds overlap, repeat each other, and may stop or die.
  static auto start_fold(const Moment& /*from*/, const Moment& /*to*/) {
    return [](const Finished& /*one*/) {};
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BITMAP_TABLE_NO_CSNS_H_
