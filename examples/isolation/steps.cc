#include "examples/isolation/steps.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <stdexcept>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "examples/store/store.h"

namespace isolation {
namespace {

using store::Level;
using store::Status;
using Words = std::vector<std::string>;

struct WrongLine : std::runtime_error {
  explicit WrongLine(const auto&... parts) : runtime_error(absl::StrCat(parts...)) {}
};

std::string quote(const std::string& word) {
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(word.substr(0, 60)), "'");
}

Words words_of(absl::string_view line) {
  line = absl::StripPrefix(line, "\xEF\xBB\xBF");  // Some editors start a UTF-8 file with this.
  if (absl::StrContains(absl::StripAsciiWhitespace(line), '\r')) {
    throw WrongLine("a carriage return inside the line; lines must end in LF or CRLF");
  }
  line = line.substr(0, std::min(line.find("->"), line.find('#')));
  return absl::StrSplit(absl::AsciiStrToLower(line), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
}

struct Step {
  explicit Step(const Words& words) : name(words[0]) {
    if (words.size() == 1)
      throw WrongLine("expected a name and a step, but got only ", quote(name));
    verb = words[1];
    const Words arguments(words.begin() + 2, words.end());
    verb == "begin" ? parse_begin(arguments) : parse_numbers(arguments);
  }

  void parse_begin(const Words& arguments) {
    static const std::map<std::string, Level> levels = {{"read-committed", Level::kReadCommitted},
                                                        {"repeatable-read", Level::kRepeatableRead},
                                                        {"serializable", Level::kSerializable}};
    const char* const choices = "read-committed, repeatable-read or serializable";
    if (arguments.empty()) throw WrongLine("begin needs a level: ", choices);
    if (!levels.contains(arguments[0])) {
      throw WrongLine("unknown level ", quote(arguments[0]), "; expected ", choices);
    }
    level = levels.at(arguments[0]);
    const std::string rest = absl::StrJoin(arguments.begin() + 1, arguments.end(), " ");
    read_only = rest == "read-only";
    if (!read_only && !rest.empty()) {
      throw WrongLine("only read-only can follow the level, not ", quote(rest));
    }
  }

  void parse_numbers(const Words& arguments) {
    static const std::map<std::string, Words> forms = {{"get", {"KEY"}},
                                                       {"scan", {"LOW", "HIGH"}},
                                                       {"put", {"KEY", "VALUE"}},
                                                       {"del", {"KEY"}},
                                                       {"commit", {}},
                                                       {"abort", {}}};
    if (!forms.contains(verb)) {
      throw WrongLine("unknown step ", quote(verb), " after the name ", quote(name),
                      "; expected begin, get, scan, put, del, commit or abort");
    }
    const Words& form = forms.at(verb);
    if (arguments.size() != form.size()) {
      throw WrongLine(verb, " takes ", form.empty() ? "nothing" : absl::StrJoin(form, " "),
                      ", but got ",
                      arguments.empty() ? "nothing" : quote(absl::StrJoin(arguments, " ")));
    }
    for (const std::string& argument : arguments) {
      if (!absl::SimpleAtoi(argument, &numbers.emplace_back())) {
        throw WrongLine(quote(argument), " is not a whole number that fits in 64 signed bits");
      }
    }
  }

  std::string name;
  std::string verb;
  std::vector<store::Key> numbers;
  Level level{};
  bool read_only = false;
};

// Everything that a `reset` forgets.
class Scene {
 public:
  explicit Scene(std::size_t max_open)
      : max_open_(max_open), store_({.max_readers = max_open, .max_running = max_open}) {
    store::Connection connection = store_.connect().value();
    connection.define_table("kv", std::numeric_limits<store::Value>::min());
    table_ = connection.table("kv").value();
  }

  std::string run(const Step& step) {
    if (step.verb == "begin") return begin(step);
    if (failed_.contains(step.name)) return "skipped";
    const auto found = open_.find(step.name);
    if (found == open_.end()) throw WrongLine(quote(step.name), " has no open transaction");
    store::Transaction<>& transaction = found->second.transaction;
    const std::vector<store::Key>& numbers = step.numbers;

    if (step.verb == "get") {
      const std::optional<store::Value> value = transaction.get(table_, numbers[0]);
      return value ? absl::StrCat(*value) : "none";
    }
    if (step.verb == "scan") {
      const auto rows = transaction.scan(table_, numbers[0], numbers[1]);
      return rows.empty() ? "none" : absl::StrJoin(rows, " ", absl::PairFormatter("="));
    }
    Status status = Status::kOk;
    if (step.verb == "put") status = transaction.put(table_, numbers[0], numbers[1]);
    if (step.verb == "del") status = transaction.erase(table_, numbers[0]);
    if (step.verb == "commit") status = transaction.commit();
    if (status == Status::kReadOnly) throw WrongLine(quote(step.name), " began as read-only");
    if (status == Status::kConflict) failed_.insert(step.name);
    if (status == Status::kConflict || step.verb == "commit" || step.verb == "abort") {
      open_.erase(found);
    }
    return status == Status::kConflict ? "conflict" : "ok";
  }

 private:
  struct Open {
    Open(store::Store<>& store, const Step& step)
        : connection(store.connect().value()),
          transaction(connection, step.level, {.read_only = step.read_only}) {}

    store::Connection<> connection;
    store::Transaction<> transaction;
  };

  std::string begin(const Step& step) {
    if (open_.contains(step.name)) {
      throw WrongLine(quote(step.name), " already has an open transaction");
    }
    if (open_.size() == max_open_) {
      throw WrongLine("at most ", max_open_, " transactions can be open at once");
    }
    failed_.erase(step.name);
    open_.try_emplace(step.name, store_, step);
    return "ok";
  }

  std::size_t max_open_;
  store::Store<> store_;
  store::Table table_{};
  std::map<std::string, Open> open_;
  std::set<std::string> failed_;
};

}  // namespace

std::optional<std::string> run_steps(std::istream& in, std::ostream& out, std::size_t max_open) {
  std::optional<Scene> scene;
  std::string line;
  for (std::size_t number = 1; std::getline(in, line); ++number) {
    try {
      const Words words = words_of(line);
      if (words.empty()) continue;
      if (words == Words{"reset"}) {
        scene.reset();
        out << "reset\n";
        continue;
      }
      if (!scene) scene.emplace(max_open);
      const std::string result = scene->run(Step(words));
      out << absl::StrJoin(words, " ") << " -> " << result << '\n';
    } catch (const WrongLine& error) {
      return absl::StrCat("line ", number, ": ", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace isolation
