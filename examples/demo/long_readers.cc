#include "examples/demo/long_readers.h"

#include <cstdint>

#include "mvcckit/diagnosis.h"

namespace demo {

LongReaders::LongReaders(const LongReadersOptions& options) : rows_(options.rows) {
  writer_.define_table("t", 0);
  table_ = writer_.table("t").value();
  for (store::Key key = 0; key < rows_; ++key) put(key, 0);
  for (store::Value done = 0; done < options.updates;) {
    if (done % (options.updates / options.snapshots) == 0) {
      readers_.push_back(store_.connect(mvcckit::Owner{2}).value());
      auto& report = reports_.emplace_back(readers_.back(), store::Level::kRepeatableRead);
      first_read_.push_back(report.scan(table_, 0, rows_));
    }
    put(done % rows_, done + 1);
    ++done;
    if (done % options.round != 0 && done != options.updates) continue;
    options.takes_census ? store_.clean_up() : store_.clean_up_below_horizon();
  }
}

void LongReaders::put(store::Key key, store::Value value) {
  store::Transaction update(writer_, store::Level::kRepeatableRead);
  update.put(table_, key, value);
  update.commit();
}

bool LongReaders::snapshots_are_intact() {
  for (std::size_t i = 0; i < reports_.size(); ++i) {
    if (reports_[i].scan(table_, 0, rows_) != first_read_[i]) return false;
  }
  return true;
}

void LongReaders::show_state(std::ostream& out) {
  const mvcckit::TableState state = state_of(store_.manager.table());
  for (const mvcckit::ReaderState& reader : state.readers) {
    out << "  the reader of owner " << static_cast<std::uint64_t>(reader.owner.value());
    reader.xmin ? out << " has a snapshot that is " << reader.age << " transactions old\n"
                : out << " has no snapshot\n";
  }
  out << "  " << state.max_readers.used << " of " << state.max_readers.limit
      << " readers are open, and " << state.max_running.used << " of " << state.max_running.limit
      << " xids run\n";
}

bool show_long_readers(std::ostream& out) {
  out << "A million updates of 1,000 rows, while one snapshot stays open\n";
  LongReaders one({});
  one.show_state(out);
  out << "versions kept beside a long reader: " << one.versions() << '\n'
      << "with the horizon alone: " << LongReaders({.takes_census = false}).versions() << '\n';
  LongReaders ten({.snapshots = 10});
  out << "beside ten snapshots of different ages: " << ten.versions() << '\n';
  return one.snapshots_are_intact() && ten.snapshots_are_intact();
}

}  // namespace demo
