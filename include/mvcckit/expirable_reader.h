// A reader whose snapshots an operator can take away, as Oracle does with "snapshot too old".
//
//   auto reader = table.open_expirable_reader().value();
//   auto snapshot = reader.snapshot();
//   Result<Row> row = snapshot.read([&](const auto& view) { return find_row(key, view); });
//   if (!row) return report(row.error().message);  // somebody has called table.expire(reader.id())
//
// An expired reader holds nothing back, so clean-up may remove versions while the reader looks at
// them. The snapshot can therefore be asked only inside `read`, which checks for expiry afterwards
// and withholds a result that clean-up may have spoiled.
//
// The engine must keep the memory of its versions safe by other means than the snapshot, such as a
// latch. If it has no latches, clean-up must unlink a version with release, and a reader must
// follow links with acquire.

#ifndef MVCCKIT_EXPIRABLE_READER_H_
#define MVCCKIT_EXPIRABLE_READER_H_

#include <cstddef>
#include <type_traits>
#include <utility>
#include <variant>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/table_reader.h"

namespace mvcckit {

// A handle on a snapshot of an ExpirableReader. It belongs to its reader's thread, so a parallel
// worker must import the snapshot. It can be moved, and must not outlive its reader. `Reader` is
// the table's plain reader type. Programs name this class as `Table::ExpirableSnapshot`.
template <class Reader>
class [[nodiscard]] ExpirableSnapshot {
 public:
  // Calls `look(snapshot)` with a `const Table::Snapshot&`, and returns its value in a Result, or a
  // `Result<>` if `look` returns void. It fails with kExpired if the reader has been expired before
  // or during the call. `look` may meet the wrong versions, so it must only collect what it finds,
  // and return that by value. If the reader has been expired, a std::exception from `look` becomes
  // kExpired too. It is a misuse if the handle is empty. Wait-free, apart from `look`.
  template <class Look>
  auto read(Look&& look) const {
    const auto& snapshot = *handle_;
    const auto answer = [&] {
      if constexpr (std::is_void_v<decltype(look(snapshot))>) {
        look(snapshot);
        return std::monostate();
      } else {
        return look(snapshot);
      }
    };
    using Answer = Result<decltype(answer())>;
    if (is_expired()) return Answer(too_old());
    const auto checked = [&] {
      auto found = answer();
      return is_expired() ? Answer(too_old()) : Answer(std::move(found));
    };
    return internal::unless_excused(checked, [this] { return is_expired(); }, too_old);
  }

  // Lets go of the snapshot, and leaves the handle empty. Wait-free.
  void reset() { handle_.reset(); }

  // For the library's own parts.
  auto origin() const { return handle_.origin(); }

 private:
  friend class ExpirableReader<Reader>;
  template <class, class, class>
  friend class internal::TableCore;

  explicit ExpirableSnapshot(typename Reader::PinnedSnapshot handle) : handle_(std::move(handle)) {}

  static Error too_old() { return {Error::kExpired, "snapshot too old: its reader was expired"}; }

  bool is_expired() const { return Reader::State::is_expired(handle_); }

  typename Reader::PinnedSnapshot handle_;
};

// One connection's source of expirable snapshots, from a table's `open_expirable_reader`. It
// belongs to one thread at a time, can be moved, and must not outlive a table on the heap. `Reader`
// is the table's plain reader type. Programs name this class as `Table::ExpirableReader`.
template <class Reader>
class ExpirableReader {
 public:
  // Returns a handle on a snapshot that includes every `finish` that returned before this call.
  // Expiry ends only the snapshots that the reader has at the time, so call this again to retry.
  // Lock-free, apart from allocation.
  ExpirableSnapshot<Reader> snapshot() { return ExpirableSnapshot<Reader>(revived().snapshot()); }

  // Acts as a plain reader's `reserve` does. Expired handles count too.
  void reserve(std::size_t handles = 1) { reader_.reserve(handles); }

  // Returns the id that the table's `expire` takes, which `state_of` also reports. Wait-free.
  [[nodiscard]] ReaderId id() const { return id_; }

 private:
  template <class, class, class>
  friend class internal::TableCore;

  ExpirableReader(Reader reader, ReaderId id) : reader_(std::move(reader)), id_(id) {}

  Reader& revived() {
    reader_.state_->revive(id_);
    return reader_;
  }

  Reader reader_;
  ReaderId id_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_EXPIRABLE_READER_H_
