// Snapshots that outlive their readers or their tables: imports, and xids in doubt.

#include <algorithm>
#include <optional>
#include <string>

#include "mvcckit/diagnosis.h"
#include "tests/model/referee.h"

namespace model::import_model {
namespace {

// The exporter's snapshot does not have xid 1, which has since finished.
template <class Table>
class Exported : public Referee<Table> {
 protected:
  Exported() : Referee<Table>({.max_readers = 3, .max_running = 1, .csn_slots = 1}) {
    this->finish(this->set_up_, {this->begin()});
  }

  // The cleaner's scan comes to the importer first.
  typename Table::Reader importer_ = *this->table_.open_reader();
  typename Table::Reader exporter_ = *this->table_.open_reader();
  typename Table::PinnedSnapshot exported_ = exporter_.snapshot();
};

template <class Table>
struct ExporterWaits : Exported<Table> {
  static constexpr unsigned kThreads = 2;

  void run(Thread& me, unsigned index) override {
    if (index == 1) return this->clean_up(me);
    const auto adopted = this->adopt(this->importer_, "1:1:");
    MODEL_CHECK(adopted.has_value());
    this->exported_.reset();
    this->take(me, this->importer_);
  }
};

template <class Table>
struct ExporterLeaves : Exported<Table> {
  static constexpr unsigned kThreads = 2;

  void run(Thread& me, unsigned index) override {
    if (index == 0) return static_cast<void>(this->adopt(this->importer_, "1:1:"));
    this->exported_.reset();
    this->clean_up(me);
  }
};

// One xid in doubt is old from the start, and the other shares a word with the new ones.
template <class Table>
struct InDoubt : Referee<Table> {
  static constexpr unsigned kThreads = 2;
  InDoubt() : Referee<Table>({2, 2, 1023, 1, {5, 1022}}) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      this->finish(me, {5});
      return this->commit(me, 2);
    }
    this->take(me, reader);
    this->clean_up(me);
    const Xids running = mvcckit::running_xids(this->table_);
    MODEL_CHECK(std::ranges::count(running, 1022) == 1 && running.size() <= 2);
  }

  typename Table::Reader reader = *this->table_.open_reader();
};

template <class Table>
bool add_all(const std::string& name) {
  return add<ExporterWaits<Table>>(name + "an import while the exporter waits",
                                   {bounded(1), random(20000)}) &&
         add<ExporterLeaves<Table>>(name + "an import as the exporter leaves",
                                    {bounded(1), random(20000)}) &&
         add<InDoubt<Table>>(name + "finishing an xid in doubt", {random(20000)});
}

const bool added = add_all<TransactionTable>("bitmap: ") && add_all<CsnTable>("csn: ");

}  // namespace
}  // namespace model::import_model
