// Reads one snapshot from text, or says where the text is wrong. snapshot_text.h has the format.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_PARSER_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_PARSER_H_

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/xid.h"

namespace mvcckit::internal {

// Without what editors and tools put around a line: a byte order mark, padding and line ends.
inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  constexpr std::string_view kSpaces = " \t\r\n";
  if (text.starts_with(kMark)) text.remove_prefix(kMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

template <XidArgument Xid>
class SnapshotParser {
 public:
  explicit SnapshotParser(std::string_view text) {
    const std::string_view content = trimmed(text);
    at_ = static_cast<std::size_t>(content.data() - text.data());
    text_ = text.substr(0, at_ + content.size());
  }

  Result<Snapshot<Xid>> parse() && {
    if (!bounds() || !running_xids()) return Error{Error::kBadSnapshot, std::move(failure_)};
    Snapshot<Xid> snapshot;
    snapshot.assign(xmin_, xmax_, running_);
    return snapshot;
  }

 private:
  bool bounds() {
    if (!number("xmin", xmin_) || !separator(':') || !number("xmax", xmax_)) return false;
    if (xid_precedes(xmax_, xmin_)) return out_of_order("xmax", xmax_, "precedes xmin", xmin_);
    return separator(':');
  }

  bool running_xids() {
    while (at_ < text_.size()) {
      constexpr const char* kName = "running xid";
      Xid xid = 0;
      if ((!running_.empty() && !separator(',')) || !number(kName, xid)) return false;
      if (xid_precedes(xid, xmin_)) return out_of_order(kName, xid, "precedes xmin", xmin_);
      if (xid - xmin_ >= xmax_ - xmin_) {
        return out_of_order(kName, xid, "does not precede xmax", xmax_);
      }
      if (!running_.empty() && xid_precedes(xid, running_.back())) {
        return out_of_order(kName, xid, "is listed after", running_.back());
      }
      running_.push_back(xid);
    }
    return true;
  }

  bool number(const char* name, Xid& xid) {
    token_ = at_;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), xid);
    if (error == std::errc::result_out_of_range) {
      return fail(name + (" does not fit in " + std::to_string(8 * sizeof(Xid))) + " bits");
    }
    if (error != std::errc{}) return fail(std::string("expected a decimal ") + name);
    at_ = static_cast<std::size_t>(end - text_.data());
    return true;
  }

  bool separator(char expected) {
    token_ = at_;
    if (!text_.substr(at_).starts_with(expected)) {
      return fail(std::string("expected '") + expected + "'");
    }
    ++at_;
    return true;
  }

  bool out_of_order(std::string name, Xid xid, const char* relation, Xid other) {
    return fail(name.append(" ") + std::to_string(xid) + " " + relation + " " +
                std::to_string(other));
  }

  bool fail(const std::string& what) {
    failure_ = what + " at offset " + std::to_string(token_);
    return false;
  }

  std::string_view text_;
  std::size_t at_ = 0;     // The next byte to read.
  std::size_t token_ = 0;  // Where the last token began.
  Xid xmin_ = 0;
  Xid xmax_ = 0;
  std::vector<Xid> running_;
  std::string failure_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_PARSER_H_
