// One line of the steps that steps.h runs.

#ifndef MVCCKIT_EXAMPLES_ISOLATION_STEP_H_
#define MVCCKIT_EXAMPLES_ISOLATION_STEP_H_

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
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

using store::Level;
using Words = std::vector<std::string>;

struct WrongLine : std::runtime_error {
  explicit WrongLine(const auto&... parts) : runtime_error(absl::StrCat(parts...)) {}
};

inline std::string quote(const std::string& word) {
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(word.substr(0, 60)), "'");
}

inline Words words_of(absl::string_view line) {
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
    verb == "begin" ? parse_begin(arguments) : parse_arguments(arguments);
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
    read_only = arguments.size() > 1 && arguments[1] == "read-only";
    const Words rest(arguments.begin() + 1 + read_only, arguments.end());
    deferrable = rest == Words{"deferrable"};
    if (rest.size() == 2 && rest[0] == "import") other = rest[1];
    if (!rest.empty() && !deferrable && other.empty()) {
      throw WrongLine(
          "only read-only, and then deferrable or import NAME, can follow the level, not ",
          quote(absl::StrJoin(arguments.begin() + 1, arguments.end(), " ")));
    }
    if (!rest.empty() && level != Level::kSerializable) {
      throw WrongLine(rest[0], " needs the level serializable");
    }
    if (deferrable && !read_only) throw WrongLine("deferrable needs read-only before it");
  }

  void parse_arguments(const Words& arguments) {
    static const std::map<std::string, Words> forms = {{"get", {"KEY"}},
                                                       {"scan", {"LOW", "HIGH"}},
                                                       {"put", {"KEY", "VALUE"}},
                                                       {"del", {"KEY"}},
                                                       {"savepoint", {"NAME"}},
                                                       {"rollback", {"NAME"}},
                                                       {"prepare", {}},
                                                       {"commit", {}},
                                                       {"abort", {}}};
    if (!forms.contains(verb)) {
      throw WrongLine(
          "unknown step ", quote(verb), " after the name ", quote(name),
          "; expected begin, get, scan, put, del, savepoint, rollback, prepare, commit or abort");
    }
    const Words& form = forms.at(verb);
    if (arguments.size() != form.size()) {
      throw WrongLine(verb, " takes ", form.empty() ? "nothing" : absl::StrJoin(form, " "),
                      ", but got ",
                      arguments.empty() ? "nothing" : quote(absl::StrJoin(arguments, " ")));
    }
    for (const std::string& argument : arguments) {
      if (form[0] == "NAME") {
        other = argument;
      } else if (!absl::SimpleAtoi(argument, &numbers.emplace_back())) {
        throw WrongLine(quote(argument), " is not a whole number that fits in 64 signed bits");
      }
    }
  }

  std::string name;
  std::string verb;
  std::vector<store::Key> numbers;
  std::string other;  // A savepoint's name, or an exporter's.
  Level level{};
  bool read_only = false;
  bool deferrable = false;
};

}  // namespace isolation

#endif  // MVCCKIT_EXAMPLES_ISOLATION_STEP_H_
