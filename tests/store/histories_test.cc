// Random steps of every kind, judged only by what they print: no committed history has a cycle.

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "examples/isolation/steps.h"
#include "tests/stress/history.h"

namespace isolation::histories_test {
namespace {

using mvcckit::History;

struct Shape {
  std::size_t open;  // How many transactions run at once.
  unsigned keys;
  unsigned steps;
};

// A transaction's name is a number, which is also the value of each row that it writes.
class Script {
 public:
  Script(const Shape& shape, std::uint32_t seed, bool is_serializable)
      : shape_(shape), random_(seed + 1), is_serializable_(is_serializable), clients_(shape.open) {
    for (unsigned step = 0; step < shape.steps; ++step) {
      // Some clients are much slower than others.
      Client& client = clients_[below(1 + below(clients_.size()))];
      client.name == 0 ? begin(client) : advance(client);
      if (below(60 * shape.open) == 0) text += "restart\n";
    }
    for (Client& client : clients_) {
      if (client.name != 0) say(client, "commit");
    }
  }

  std::string text;

 private:
  struct Client {
    unsigned name = 0;
    bool read_only = false;
    bool is_prepared = false;
    unsigned savepoints = 0;
  };

  unsigned below(std::size_t limit) { return static_cast<unsigned>(random_() % limit); }

  void say(const Client& client, const auto&... words) {
    absl::StrAppend(&text, client.name, " ", words..., "\n");
  }

  void begin(Client& client) {
    const Client other = clients_[below(clients_.size())];
    client = {++last_name_, below(4) == 0};
    if (!is_serializable_) return say(client, "begin repeatable-read");
    std::string how = client.read_only ? "read-only " : "";
    if (client.read_only && below(3) == 0) {
      how += "deferrable";
    } else if (other.name != 0 && !other.is_prepared && below(4) == 0) {
      absl::StrAppend(&how, "import ", other.name);
    }
    say(client, "begin serializable ", how);
  }

  void advance(Client& client) {
    const unsigned roll = below(100);
    const unsigned key = below(shape_.keys);
    if (roll < (client.is_prepared ? 30 : 12)) {
      say(client, roll == 0 ? "abort" : "commit");
      client = {};
    } else if (client.is_prepared) {
      return;
    } else if (roll < 18) {
      client.is_prepared = true;
      say(client, "prepare");
    } else if (roll < 26) {
      say(client, "savepoint ", client.savepoints++);
    } else if (roll < 36 && client.savepoints > 0) {
      client.savepoints = 1 + below(client.savepoints);
      say(client, "rollback ", client.savepoints - 1);
    } else if (roll < 60 && !client.read_only) {
      say(client, "put ", key, " ", client.name);
    } else {
      roll < 90 ? say(client, "get ", key) : say(client, "scan ", key, " ", key + 3);
    }
  }

  Shape shape_;
  std::minstd_rand random_;
  bool is_serializable_;
  std::vector<Client> clients_;
  unsigned last_name_ = 0;
};

// Reads the output of the steps.
class Judge {
 public:
  explicit Judge(const std::string& output) {
    for (const absl::string_view line : absl::StrSplit(output, '\n', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> sides = absl::StrSplit(line, " -> ");
      const std::vector<std::string> words = absl::StrSplit(sides.first, ' ');
      if (words.size() == 1 || sides.second == "skipped") continue;
      ++seen[absl::StrCat(words[1], " ", sides.second)];
      if (words[1] == "begin" && words.size() > 4 && sides.second == "ok") {
        ++seen[words.back() == "deferrable" ? "deferrable" : "import"];
      }
      note(std::stoull(words[0]), words, sides.second);
    }
  }

  History history;
  std::map<std::string, int> seen;

 private:
  struct Running {
    std::vector<std::pair<int, std::uint64_t>> reads;
    std::vector<int> writes;
    std::map<std::string, std::size_t> savepoints;
    bool cannot_fail = false;
  };

  void note(std::uint64_t id, const std::vector<std::string>& words, const std::string& result) {
    Running& me = running_[id];
    const std::string& verb = words[1];
    if (result == "conflict") {
      EXPECT_FALSE(me.cannot_fail) << id;
      return;
    }
    me.cannot_fail |= verb == "prepare" || words.back() == "deferrable";
    if (verb == "put") me.writes.push_back(std::stoi(words[2]));
    if (verb == "savepoint") me.savepoints[words[2]] = me.writes.size();
    if (verb == "rollback") me.writes.resize(me.savepoints.at(words[2]));
    if (verb == "get") read(id, std::stoi(words[2]), result);
    if (verb == "scan") {
      std::map<std::string, std::string> rows = absl::StrSplit(result, absl::ByAnyChar(" ="));
      for (int key = std::stoi(words[2]); key < std::stoi(words[3]); ++key) {
        read(id, key, rows.try_emplace(std::to_string(key), "none").first->second);
      }
    }
    if (verb == "commit") {
      history.committed.push_back({id, me.reads, {me.writes.begin(), me.writes.end()}});
      for (const int key : me.writes) versions_.emplace(key, id);
    }
  }

  void read(std::uint64_t id, int key, const std::string& value) {
    const std::uint64_t writer = value == "none" ? 0 : std::stoull(value);
    if (writer == id) return;
    EXPECT_TRUE(writer == 0 || versions_.contains({key, writer})) << id << " read " << writer;
    running_[id].reads.emplace_back(key, writer);
  }

  std::map<std::uint64_t, Running> running_;
  std::set<std::pair<int, std::uint64_t>> versions_;
};

Judge run(const Shape& shape, std::uint32_t seed, std::size_t budget, bool is_serializable = true) {
  std::istringstream in(Script(shape, seed, is_serializable).text);
  std::ostringstream out;
  EXPECT_EQ(run_steps(in, out, shape.open, {.memory_budget = budget}), std::nullopt);
  return Judge(out.str());
}

constexpr Shape kSmall{5, 8, 20'000};
constexpr Shape kLarge{300, 400, 60'000};

using Histories = testing::TestWithParam<std::size_t>;
INSTANTIATE_TEST_SUITE_P(Budget, Histories, testing::Values(1 << 20, 100'000, 10'000, 0));

TEST_P(Histories, OfAFewTransactionsAtOnceHaveNoCycle) {
  for (std::uint32_t seed = 0; seed < 4; ++seed) {
    Judge judge = run(kSmall, seed, GetParam());
    EXPECT_FALSE(judge.history.has_cycle()) << seed;
    EXPECT_GT(judge.history.committed.size(), 500U);
    for (const char* const kind : {"import", "deferrable", "begin unsafe", "begin refused",
                                   "rollback ok", "prepare ok", "commit conflict"}) {
      EXPECT_GT(judge.seen[kind], 0) << kind;
    }
  }
}

TEST_P(Histories, OfHundredsOfTransactionsAtOnceHaveNoCycle) {
  const Judge judge = run(kLarge, 1, GetParam());
  EXPECT_FALSE(judge.history.has_cycle());
  EXPECT_GT(judge.history.committed.size(), 500U);
}

TEST(Judge, FindsCyclesAtRepeatableRead) {
  for (const Shape& shape : {kSmall, kLarge})
    EXPECT_TRUE(run(shape, 1, 0, false).history.has_cycle());
}

}  // namespace
}  // namespace isolation::histories_test
