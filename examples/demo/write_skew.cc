#include "examples/demo/write_skew.h"

#include "examples/store/store.h"

namespace demo {
namespace {

using store::Connection;
using store::Level;
using store::Status;
using store::Transaction;

// A doctor's number is the key of a row, and the name of the doctor's transaction.
std::size_t on_call(Transaction<>& transaction, const store::Table& rota) {
  return transaction.scan(rota, 1, 3).size();
}

void explain(std::ostream& out, const mvcckit::Dependency<store::Key>& dependency) {
  // SSI may no longer know the name of a transaction that has committed.
  const auto name = [](auto known) { return known ? std::to_string(*known) : "another"; };
  out << "    " << name(dependency.reader) << " did not see what " << name(dependency.writer)
      << " wrote to key " << dependency.key.value() << '\n';
}

// Returns how many doctors are on call afterwards.
std::size_t play(std::ostream& out, Level level, const char* label) {
  store::Store<> store;
  Connection one = store.connect().value();
  Connection two = store.connect().value();
  one.define_table("rota", 0);
  const store::Table rota = one.table("rota").value();
  Transaction set_up(one, level);
  for (const store::Key doctor : {1, 2}) set_up.put(rota, doctor, 1);
  set_up.commit();

  Transaction first(one, level, {.name = 1});
  Transaction second(two, level, {.name = 2});
  if (on_call(first, rota) == 2) first.erase(rota, 1);
  if (on_call(second, rota) == 2) second.erase(rota, 2);
  first.commit();
  const bool refused = second.commit() == Status::kConflict;

  Transaction afterwards(one, level);
  const std::size_t left = on_call(afterwards, rota);
  out << label << left << " still on call"
      << (refused ? "; transaction 2 failed, because\n" : "\n");
  if (const auto& conflict = two.conflict()) {
    explain(out, conflict->in);
    explain(out, conflict->out.value());
  }
  return left;
}

}  // namespace

bool show_write_skew(std::ostream& out) {
  out << "Write skew: two doctors each see the other on call, and sign off\n";
  return play(out, Level::kRepeatableRead, "  repeatable read:            ") == 0 &&
         play(out, Level::kSerializable, "  serializable:               ") == 1;
}

}  // namespace demo
