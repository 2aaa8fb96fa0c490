#include "mvcckit/snapshot_text.h"

#include <fstream>
#include <random>
#include <sstream>

#include "tests/support/support.h"

namespace mvcckit {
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
      {"10:20:12\n", "expected ',' at offset 8"},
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
  EXPECT_EQ(text.find_first_not_of("0123456789:,"), std::string::npos) << text;
  std::vector<Xid> listed;
  std::istringstream list(text.substr(text.rfind(':') + 1));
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
}  // namespace mvcckit
