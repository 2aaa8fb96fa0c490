// The durable store's records, and the files that hold them.
//
// A record is 64-bit words in the host's byte order: its length, a CRC-32 of the rest, and its
// fields. The last two are the checkpoint's tally, and a record without one ends before them. A
// record's LSN is the offset in the log at which it ends.

#ifndef MVCCKIT_EXAMPLES_DURABLE_FILES_H_
#define MVCCKIT_EXAMPLES_DURABLE_FILES_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "examples/store/store.h"
#include "mvcckit/log_checkpoint.h"

namespace durable {

struct Record {
  enum class Kind : std::uint64_t {
    kCommit,   // `xids`, and their `rows`.
    kPrepare,  // The same, and the transaction's `prepared_record`.
    kAbort,    // The `xids` of a prepared transaction.
    kRunning,  // A `checkpoint`, which tells followers which xids have ended.
    kImage,    // In a file of its own: a `checkpoint`, its `rows`, and where to start the replay.
  };

  std::string to_bytes() const;

  Kind kind{};
  std::vector<store::Xid> xids = {};
  std::vector<std::pair<store::Key, std::optional<store::Value>>> rows = {};
  std::string prepared_record = {};
  mvcckit::LogCheckpoint checkpoint = {};
  std::uint64_t replay_from = 0;
};

// An open file, which is created if need be. Members throw std::system_error.
class File {
 public:
  explicit File(const std::filesystem::path& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  std::uint64_t size() const;

  // Reads the record at `offset`, and moves that to its end. None if it is torn, or ends after
  // `end`.
  std::optional<Record> read(std::uint64_t& offset, std::uint64_t end) const;

  void write(std::uint64_t offset, std::string_view bytes) const;

  // Writes the bytes from `offset` to the end again, so that the next `sync` covers them.
  void rewrite_from(std::uint64_t offset) const;

  void cut_at(std::uint64_t size) const;

  // Frees the bytes before `offset`, which then read as zeros.
  void free_before(std::uint64_t offset) const;
  void sync() const;

  // Maps the file's first word, until the file is closed.
  std::atomic_ref<std::uint64_t> first_word();

 private:
  int descriptor_;
  void* mapping_ = nullptr;
};

// Makes the names in a directory durable.
void sync_directory(const std::filesystem::path& path);

}  // namespace durable

#endif  // MVCCKIT_EXAMPLES_DURABLE_FILES_H_
