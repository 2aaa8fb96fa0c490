#include "mvcckit/snapshot_text.h"

#include <fstream>
#include <map>
#include <random>
#include <set>
#include <sstream>

#include "tests/support/support.h"

namespace mvcckit::snapshot_text_test {
namespace {

TEST(SnapshotText, RoundTripsEverySnapshotRecordedFromPostgres) {
  std::ifstream file("tests/data/snapshots.txt");
  int count = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    const std::string text = line.substr(line.rfind(' ') + 1);
    EXPECT_EQ(to_string(parse_snapshot(text).value()), text);
    EXPECT_EQ(to_string(parse_snapshot<std::uint32_t>(text).value()), text);
    ++count;
  }
  EXPECT_EQ(count, 36);
}

TEST(SnapshotText, RoundTripsTheEdges) {
  for (const char* text : {"0:0:", "5:9:", "1:18446744073709551615:1,18446744073709551614"}) {
    EXPECT_EQ(to_string(parse_snapshot(text).value()), text);
  }
  const char* const wrapped = "4294967290:7:4294967290,4294967295,3";
  EXPECT_EQ(to_string(parse_snapshot<std::uint32_t>(wrapped).value()), wrapped);
  EXPECT_EQ(to_string(parse_snapshot("10:20:12,12").value()), "10:20:12");
}

TEST(SnapshotText, ReadsAsItIsSavedOrPrinted) {
  for (const std::string clean : {"10:20:10,14", "7:7:"}) {
    for (const char* before : {"", " ", "\t", "\r\n", "\xef\xbb\xbf", "\xef\xbb\xbf "}) {
      for (const char* after : {"\n", "\r\n", "\r", "   \n\n", "\t"}) {
        EXPECT_EQ(to_string(parse_snapshot(before + clean + after).value()), clean);
        EXPECT_TRUE(parse_postgres_snapshot(before + clean + after));
      }
    }
  }
}

// tests/data/README.md has the format. Only PostgreSQL's own text says what had finished.
TEST(PostgresText, IsRightBesideSavepoints) {
  using Xid = std::uint64_t;
  std::map<Xid, std::vector<Xid>> running;  // From an xid to itself and its live subxids.
  std::map<Xid, Xid> parents;
  std::set<Xid> committed;
  std::map<Xid, std::string> texts;
  const auto parent_of = [&](Xid xid) {
    return parents.contains(xid) ? std::optional(parents[xid]) : std::nullopt;
  };
  int asked = 0;
  int wrong_without_parents = 0;
  std::ifstream file("tests/data/schedule.txt");
  for (std::string line, verb; std::getline(file, line);) {
    std::istringstream words(line);
    Xid subject = 0;
    Xid xid = 0;
    words >> verb >> subject;
    std::vector<Xid>& xids = running[subject];
    if (verb == "begin") xids = {subject};
    if (verb == "sub" && words >> xid) {
      parents[xid] = xids.back();
      xids.push_back(xid);
    }
    if (verb == "undo" && words >> xid) xids.erase(std::ranges::find(xids, xid), xids.end());
    if (verb == "commit") committed.insert(xids.begin(), xids.end());
    if (verb == "snapshot") words >> texts[subject];
    if (verb != "check") continue;
    const auto snapshot = parse_postgres_snapshot(texts[subject]).value();
    const auto plain = parse_snapshot(texts[subject]).value();
    for (char sign = 0; words >> sign >> xid; ++asked) {
      const bool is_visible = sign == '+';
      ASSERT_EQ(snapshot.had_finished(xid, parent_of) && committed.contains(xid), is_visible);
      wrong_without_parents += (plain.had_finished(xid) && committed.contains(xid)) != is_visible;
    }
  }
  EXPECT_EQ(asked, 18567);
  EXPECT_GT(wrong_without_parents, 0);
}

TEST(PostgresText, NeedsParentsOf64BitsAfterAWrap) {
  const auto snapshot = parse_postgres_snapshot("4294967300:4294967310:4294967300").value();
  const auto low_half = [](std::uint64_t) { return std::optional<std::uint64_t>(4); };
  EXPECT_EQ(misuse_of([&] { return snapshot.had_finished(4294967301, low_half); }),
            "OverflowedSnapshot: parent 4 of xid 4294967301 has only 32 bits; use widen_xid");
}

TEST(PostgresText, GivesLowHalvesAs32BitXidsInAnyEpoch) {
  const auto no_parent = [](std::uint32_t) { return std::optional<std::uint32_t>(); };
  for (const char* text : {"4294967290:4294967303:4294967290,4294967299",
                           "12884901882:12884901895:12884901882,12884901891"}) {
    const auto snapshot = parse_postgres_snapshot<std::uint32_t>(text);
    ASSERT_TRUE(snapshot) << snapshot.error().message;
    for (std::uint32_t xid = 4294967280; xid != 20; ++xid) {
      const bool runs = xid == 4294967290 || xid == 3 || (xid >= 7 && xid < 20);
      EXPECT_EQ(snapshot->had_finished(xid, no_parent), !runs) << xid;
    }
  }
  EXPECT_TRUE(parse_postgres_snapshot<std::uint32_t>("1:2147483648:1"));
  for (const char* text : {"1:2147483649:1", "1:4294967298:1"}) {
    EXPECT_EQ(error_of(parse_postgres_snapshot<std::uint32_t>(text)),
              Failure(Error::kBadSnapshot, "xmin and xmax are too far apart for 32-bit xids"));
  }
}

TEST(PostgresText, IsRefusedIfItLeavesOutItsOldestXid) {
  EXPECT_EQ(
      error_of(parse_postgres_snapshot("10:20:")),
      Failure(Error::kBadSnapshot,
              "xmin 10 is not listed as running, so the text is from a standby or from a writer"));
  EXPECT_EQ(error_of(parse_postgres_snapshot("10")).second, "expected ':' at offset 2");
}

TEST(SnapshotText, SaysWhatIsWrongAndWhere) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "expected a decimal xmin at offset 0"},
      {"-1:2:", "expected a decimal xmin at offset 0"},
      {"10", "expected ':' at offset 2"},
      {"10: 20:", "expected a decimal xmax at offset 3"},
      {"10:20", "expected ':' at offset 5"},
      {"10:9:", "xmax 9 precedes xmin 10 at offset 3"},
      {"1:18446744073709551616:", "xmax does not fit in 64 bits at offset 2"},
      {"10:20:9", "running xid 9 precedes xmin 10 at offset 6"},
      {"10:20:11,20", "running xid 20 does not precede xmax 20 at offset 9"},
      {"10:20:14,12", "running xid 12 is listed after 14 at offset 9"},
      {"10:20:12,", "expected a decimal running xid at offset 9"},
      {"10:20:12\n13", "expected ',' at offset 8"},
      {"  10:9:\n", "xmax 9 precedes xmin 10 at offset 5"},
      {" \r\n", "expected a decimal xmin at offset 3"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_EQ(error_of(parse_snapshot(text)), Failure(Error::kBadSnapshot, message));
  }
  EXPECT_EQ(parse_snapshot<std::uint32_t>("4294967296:1:").error().message,
            "xmin does not fit in 32 bits at offset 0");
}

// Whatever the bytes, there is an error inside the text, or a snapshot that runs just the xids that
// the text lists and that survives a round trip. Returns which.
template <class Xid>
bool check_any_text(const std::string& text) {
  const std::vector<char> exact(text.begin(), text.end());  // No terminator to hide an overrun.
  const auto parsed = parse_snapshot<Xid>({exact.data(), exact.size()});
  if (!parsed) {
    const std::string& message = parsed.error().message;
    EXPECT_LE(std::stoul(message.substr(message.rfind(' '))), text.size());
    return false;
  }
  std::string word;
  std::istringstream words(text);
  EXPECT_TRUE(words >> word && (words >> std::ws).eof()) << text;
  EXPECT_EQ(word.find_first_not_of("0123456789:,"), std::string::npos) << text;
  std::vector<Xid> listed;
  std::istringstream list(word.substr(word.rfind(':') + 1));
  for (std::string number; std::getline(list, number, ',');) {
    listed.push_back(static_cast<Xid>(std::stoull(number)));
    EXPECT_FALSE(parsed->had_finished(listed.back())) << text;
  }
  listed.erase(std::unique(listed.begin(), listed.end()), listed.end());
  EXPECT_EQ(parsed->running(), listed) << text;
  const std::string written = to_string(*parsed);
  EXPECT_EQ(to_string(parse_snapshot<Xid>(written).value()), written);
  return true;
}

TEST(SnapshotText, SurvivesFuzzing) {
  const std::string seeds[] = {"10:20:10,14,15", "7:7:", "4294967290:7:4294967295,3",
                               "0:2147483647:0,2147483646", "1:18446744073709551615:5,99999999999"};
  const std::string pieces[] = {":", ",", "0", "1", "9", "-", " ", "2147483648", "4294967295"};
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kRounds = 50000;
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    std::string text = seeds[random() % std::size(seeds)];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t at = random() % (text.size() + 1);
      const std::size_t erased = random() % 3;
      text.replace(at, erased,
                   random() % 8 == 0 ? std::string(1, static_cast<char>(random()))
                                     : pieces[random() % std::size(pieces)]);
    }
    accepted += check_any_text<std::uint64_t>(text) + check_any_text<std::uint32_t>(text);
  }
  EXPECT_GT(accepted, kRounds / 20);  // Or the fuzzer hardly gets past the first number.
}

}  // namespace
}  // namespace mvcckit::snapshot_text_test
