// The bytes from which a prepared transaction is recovered after a restart.
//
// They are 64-bit little-endian words: "mvccPREP", the version, the name, 1 if the transaction has
// read anything and else 0, the number of xids, each xid, and a checksum. Every later release must
// read this version, so none of that may change, and nor may `checksum`.
//
// There are no locks in it. After the prepare, a writer may overwrite what the transaction read and
// commit, and no record made earlier can say so. So recovery must assume that one did. That places
// the transaction before the restart, where it precedes every later writer with no need of a lock.

#ifndef MVCCKIT_INTERNAL_BASE_PREPARED_RECORD_H_
#define MVCCKIT_INTERNAL_BASE_PREPARED_RECORD_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mvcckit/result.h"

namespace mvcckit::internal {

struct PreparedRecord {
  std::string to_bytes() const {
    std::vector<std::uint64_t> words = {kMagic, kVersion, name, has_read, xids.size()};
    words.insert(words.end(), xids.begin(), xids.end());
    words.push_back(checksum(words));
    std::string bytes(8 * words.size(), 0);
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      bytes[i] = static_cast<char>(words[i / 8] >> i % 8 * 8);
    }
    return bytes;
  }

  static Result<PreparedRecord> from_bytes(std::string_view bytes) {
    std::vector<std::uint64_t> words(bytes.size() / 8);
    for (std::size_t i = 0; i < 8 * words.size(); ++i) {
      words[i / 8] |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << i % 8 * 8;
    }
    if (words.size() < 2 || words[0] != kMagic) return bad("it does not start as one does");
    if (words[1] != kVersion) {
      return Error{Error::kWrongVersion, "the prepared transaction's record has version " +
                                             std::to_string(words[1]) + ", and not 1"};
    }
    if (bytes.size() % 8 != 0 || words.size() <= kHeader ||
        words[4] != words.size() - kHeader - 1) {
      return bad("its length of " + std::to_string(bytes.size()) + " bytes is wrong");
    }
    if (words.back() != checksum(std::span(words).first(words.size() - 1))) {
      return bad("its checksum is wrong");
    }
    return PreparedRecord{words[2], words[3] != 0, {words.begin() + kHeader, words.end() - 1}};
  }

  // The same, with its xids in ascending order. An xid that is listed twice is an error.
  static Result<PreparedRecord> sorted_from(std::string_view bytes) {
    Result<PreparedRecord> record = from_bytes(bytes);
    if (!record) return record;
    std::ranges::sort(record->xids);
    if (std::ranges::adjacent_find(record->xids) == record->xids.end()) return record;
    return bad("it lists an xid twice");
  }

  std::uint64_t name = 0;
  bool has_read = false;
  std::vector<std::uint64_t> xids;

 private:
  static constexpr std::uint64_t kMagic = 0x50455250'6363766dU;
  static constexpr std::uint64_t kVersion = 1;
  static constexpr std::size_t kHeader = 5;

  // Each step is one to one, so a change to any one word shows.
  static std::uint64_t checksum(std::span<const std::uint64_t> words) {
    std::uint64_t sum = 0;
    for (const std::uint64_t word : words) {
      sum = (sum + word) * 0x9e3779b97f4a7c15U;
      sum ^= sum >> 32;
    }
    return sum;
  }

  static Error bad(const std::string& why) {
    return {Error::kBadRecord, "the bytes are no prepared transaction's record: " + why};
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_PREPARED_RECORD_H_
