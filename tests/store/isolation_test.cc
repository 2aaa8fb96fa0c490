// The store's three levels, through the steps that `tools/dev isolation` reads.

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "examples/isolation/steps.h"

namespace isolation::isolation_test {
namespace {

using Lines = std::vector<std::string>;

// The output, and then the error if there is one.
std::string run(const std::string& steps) {
  std::istringstream in(steps);
  std::ostringstream out;
  const std::optional<std::string> error = run_steps(in, out, 4);
  return out.str() + error.value_or("");
}

Lines split(const std::string& text, absl::string_view separator = "\n") {
  return absl::StrSplit(text, separator, absl::SkipEmpty());
}

// Runs steps that are separated by "; ", on a store that holds 1=10 and 2=20.
std::string run_at(const std::string& level, const std::string& steps) {
  return run(absl::StrReplaceAll("z begin; z put 1 10; z put 2 20; z commit; " + steps,
                                 {{"; ", "\n"}, {"begin", "begin " + level}}));
}

struct Anomaly {
  const char* name;
  int possible_levels;  // How many of the levels allow it, from the weakest.
  // It has happened if no step fails, and each that has a result here gives that result.
  const char* steps;
};

constexpr Anomaly kAnomalies[] = {
    {"G0", 0, "a put 1 11; b put 1 12; b put 2 22; b commit; a put 2 21; a commit"},
    {"G1a", 0, "a put 1 101; b get 1 -> 101; a abort; b commit"},
    {"G1b", 0, "a put 1 101; b get 1 -> 101; a put 1 11; a commit; b commit"},
    {"G1c", 0, "a put 1 11; b put 2 22; a get 2 -> 22; b get 1 -> 11; a commit; b commit"},
    {"OTV", 0,
     "a put 1 11; a put 2 19; a commit; c begin; c put 1 12; b get 1 -> 12; b get 2 -> 19; "
     "c put 2 18; c commit; b commit"},
    {"PMP", 1, "a scan 3 4 -> none; b put 3 30; b commit; a scan 3 4 -> 3=30; a commit"},
    {"P4", 1, "a get 1 -> 10; b get 1 -> 10; a put 1 11; a commit; b put 1 11; b commit"},
    {"G_single", 1, "a get 1 -> 10; b put 1 12; b put 2 18; b commit; a get 2 -> 18; a commit"},
    {"G2_item", 2, "a get 2 -> 20; b get 1 -> 10; a put 1 11; b put 2 21; a commit; b commit"},
    {"G2", 2, "a scan 3 9 -> none; b scan 3 9 -> none; a put 3 30; b put 4 42; a commit; b commit"},
};
constexpr const char* kLevels[] = {"read-committed", "repeatable-read", "serializable"};

using Anomalies = testing::TestWithParam<std::tuple<Anomaly, int>>;
INSTANTIATE_TEST_SUITE_P(, Anomalies,
                         testing::Combine(testing::ValuesIn(kAnomalies), testing::Range(0, 3)),
                         [](const auto& cell) {
                           return std::get<0>(cell.param).name + std::string("_") +
                                  absl::StrReplaceAll(kLevels[std::get<1>(cell.param)],
                                                      {{"-", "_"}});
                         });

TEST_P(Anomalies, HappenOnlyWhereTheLevelAllows) {
  const auto& [anomaly, level] = GetParam();
  const std::string output =
      run_at(kLevels[level], std::string("a begin; b begin; ") + anomaly.steps);
  ASSERT_FALSE(absl::StrContains(output, "line ")) << output;
  const Lines steps = split(anomaly.steps, "; ");
  const bool happened =
      !absl::StrContains(output, "conflict") && std::ranges::all_of(steps, [&](const auto& step) {
        return !absl::StrContains(step, "->") || absl::StrContains(output, step + "\n");
      });
  EXPECT_EQ(happened, level < anomaly.possible_levels) << output;
}

// Whether the transactions that committed would answer the same, one after another in some order.
bool has_serial_order(const std::string& output) {
  std::map<char, std::string> open;
  Lines committed;
  for (const std::string& line : split(output)) {
    open[line[0]] += line + "\n";
    if (absl::EndsWith(line, "commit -> ok")) committed.push_back(std::exchange(open[line[0]], ""));
  }
  // Only `z` comes twice: it fills the store first, and perhaps reads it last.
  const auto first = committed.begin() + 1;
  const auto last = committed.end() - (committed.size() > 1 && committed.back()[0] == 'z');
  std::sort(first, last);
  static std::map<std::string, bool> known;
  do {
    const auto [serial, is_new] = known.try_emplace(absl::StrJoin(committed, ""));
    if (is_new) serial->second = run(serial->first) == serial->first;
    if (serial->second) return true;
  } while (std::next_permutation(first, last));
  return false;
}

// Serializable has no anomaly, and fails a transaction only where repeatable read has one.
void check_every_interleaving(const Lines& transactions, int interleavings, int anomalies) {
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < transactions.size(); ++i) {
    order.insert(order.end(), split(transactions[i], "; ").size(), i);
  }
  do {
    std::vector<std::size_t> done(transactions.size());
    std::string steps;
    for (const std::size_t i : order) steps += split(transactions[i], "; ")[done[i]++] + "; ";
    const bool anomalous = !has_serial_order(run_at("repeatable-read", steps));
    const std::string output = run_at("serializable", steps);
    ASSERT_TRUE(has_serial_order(output)) << output;
    ASSERT_EQ(absl::StrContains(output, "conflict"), anomalous) << output;
    --interleavings;
    anomalies -= anomalous;
  } while (std::ranges::next_permutation(order).found);
  EXPECT_EQ(interleavings, 0);
  EXPECT_EQ(anomalies, 0);
}

TEST(EveryInterleaving, OfWriteSkew) {
  check_every_interleaving({"a begin; a get 1; a get 2; a put 1 0; a commit",
                            "b begin; b get 1; b get 2; b put 2 0; b commit"},
                           252, 250);
}

TEST(EveryInterleaving, OfAPhantomInAnEmptyRange) {
  check_every_interleaving(
      {"a begin; a scan 5 9; a put 5 1; a commit", "b begin; b scan 5 9; b put 8 1; b commit"}, 70,
      68);
}

// It takes a to begin, b to commit, c to begin and a to commit, in that order.
TEST(EveryInterleaving, OfTheReadOnlyAnomaly) {
  for (const std::string begin : {"c begin", "c begin read-only"}) {
    check_every_interleaving({"a begin; a get 2; a put 1 -1; a commit",
                              "b begin; b put 2 40; b commit", begin + "; c scan 1 3; c commit"},
                             4200, 141);
  }
}

// `b` must conflict with `a`, whose insert is not the newest version that it misses.
TEST(Serializable, FindsAnInsertThatAThirdTransactionHasUpdated) {
  const std::string output = run_at("serializable",
                                    "a begin; b begin; a get 1; a put 5 50; a commit; "
                                    "c begin; c put 5 51; c commit; b get 5; b put 1 11; b commit");
  EXPECT_TRUE(absl::EndsWith(output, "b put 1 11 -> conflict\nb commit -> skipped\n")) << output;
}

// Each step gives the result that is written after it.
void expect_results(const std::string& steps) {
  const std::string output = run_at("serializable", steps);
  const Lines lines = split(output);
  const Lines expected = split(steps, "; ");
  ASSERT_EQ(lines.size(), 4 + expected.size()) << output;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::size_t arrow = expected[i].find(" -> ");
    const std::string end = arrow != std::string::npos ? expected[i].substr(arrow) : " -> ok";
    EXPECT_TRUE(expected[i] == "restart" || absl::EndsWith(lines[4 + i], end)) << lines[4 + i];
  }
}

TEST(Serializable, RefusesWriteSkewAndTheReadOnlyAnomalyAcrossRestarts) {
  expect_results(
      "p begin; p get 1 -> 10; p put 2 21; p prepare; lost begin; lost put 3 30; restart; restart; "
      "lost commit -> skipped; b begin; b get 2 -> 20; b put 1 11 -> conflict; p commit; "
      "b begin; b scan 1 9 -> 1=10 2=21; b put 1 11; b commit");
  expect_results(
      "p begin; p get 1 -> 10; p put 2 21; p prepare; w begin; w put 1 11; w commit; restart; "
      "r begin read-only; r scan 1 9 -> 1=11 2=20; r commit -> conflict; p abort; "
      "r begin read-only; r scan 1 9 -> 1=11 2=20; r commit");
}

TEST(Serializable, RefusesWriteSkewOnAnImportedSnapshot) {
  expect_results(
      "e begin; w begin; w get 1 -> 10; w put 2 21; w commit; i begin import e; e commit; "
      "i get 2 -> 20; i put 1 11 -> conflict; "
      "r begin read-only; i begin import r -> refused; i get 1 -> skipped");
}

TEST(Serializable, ForgetsTheWritesOfASavepointButNotItsReads) {
  const std::string both =
      "a begin; b begin; a savepoint s; a get 1 -> 10; a put 2 21; "
      "b get 2 -> 20; b put 1 11; a rollback s; a get 2 -> 20; ";
  expect_results(both + "a put 3 30; b commit; a commit");
  expect_results(both + "a put 2 22; b commit; a commit -> conflict");
}

TEST(Serializable, BeginsADeferrableTransactionOnlyOnASafeSnapshot) {
  expect_results(
      "a begin; b begin; b put 2 21; b commit; d begin read-only deferrable -> unsafe; a put 1 11; "
      "a commit; "
      "d begin read-only deferrable; d get 1 -> 11; d commit");
}

TEST(Recording, MatchesPostgresAtTheWeakerLevelsAndFailsLessAtSerializable) {
  std::ostringstream text;
  text << std::ifstream("tests/data/isolation.txt").rdbuf();
  const Lines cases = split(text.str(), "reset\n");
  ASSERT_EQ(cases.size(), 1 + 3 * 200U);
  std::size_t ours = 0;
  std::size_t theirs = 0;
  for (std::size_t i = 1; i < cases.size(); ++i) {
    const std::string output = run(cases[i]);
    if (i % 3 != 0) {
      EXPECT_EQ(output, cases[i]);
      continue;
    }
    EXPECT_TRUE(has_serial_order(output)) << output;
    ours += split(output, "conflict").size() - 1;
    theirs += split(cases[i], "conflict").size() - 1;
  }
  EXPECT_LT(ours, theirs);
  EXPECT_LE(ours, 70U);
}

TEST(Steps, MayBeTypedLoosely) {
  EXPECT_EQ(
      run("\xEF\xBB\xBF# note\r\n\r\n  A\tBEGIN  Serializable\r\na PUT -1 +5->x\na get -1 # 5"),
      "a begin serializable -> ok\na put -1 +5 -> ok\na get -1 -> 5\n");
}

TEST(Steps, AreSkippedAfterAConflictUntilTheNextBegin) {
  EXPECT_TRUE(absl::EndsWith(
      run_at("read-committed",
             "a begin; b begin; a del 1; b del 1; b abort; b get 1; b begin; b get 1"),
      "b del 1 -> conflict\nb abort -> skipped\nb get 1 -> skipped\n"
      "b begin read-committed -> ok\nb get 1 -> 10\n"));
}

TEST(Steps, ResetForgetsRowsAndNames) {
  EXPECT_TRUE(absl::EndsWith(run_at("serializable", "a begin; RESET; b begin; b get 1; a get 1"),
                             "reset\nb begin serializable -> ok\nb get 1 -> none\n"
                             "line 9: 'a' has no open transaction"));
}

TEST(Steps, ThatAreWrongGetTheirLineAndCause) {
  const std::map<std::string, std::string> causes = {
      {"commit", "expected a name and a step, but got only 'commit'"},
      {"a fly", "unknown step 'fly' after the name 'a'; expected begin, get"},
      {"b begin", "begin needs a level"},
      {"b begin snapshot", "unknown level 'snapshot'"},
      {"b begin serializable read only", "only read-only, and then deferrable or import NAME, can"},
      {"b begin serializable deferrable", "deferrable needs read-only before it"},
      {"b begin repeatable-read import a", "import needs the level serializable"},
      {"b begin serializable import c", "'c' has no open transaction"},
      {"a rollback s", "'a' has no savepoint 's'"},
      {"a begin serializable", "'a' already has an open transaction"},
      {"a put 1", "put takes KEY VALUE, but got '1'"},
      {"a commit now", "commit takes nothing, but got 'now'"},
      {"a get 1.5", "'1.5' is not a whole number"},
      {"a get 9223372036854775808", "'9223372036854775808' is not a whole number that fits"},
      {"# note\ra get 1", "a carriage return inside the line"},
      {"a del 1", "'a' began as read-only"}};
  for (const auto& [line, cause] : causes) {
    const std::string output = run("a begin serializable read-only\n\n" + line + "\na commit");
    EXPECT_TRUE(absl::StrContains(output, "-> ok\nline 3: " + cause)) << output;
  }
  EXPECT_TRUE(absl::EndsWith(run_at("serializable", "a begin; b begin; c begin; d begin; e begin"),
                             "line 9: at most 4 transactions can be open at once"));
}

}  // namespace
}  // namespace isolation::isolation_test
