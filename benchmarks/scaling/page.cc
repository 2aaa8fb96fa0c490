// Measures how each table scales on this host, and writes one page. HOST_CORES is the size of host
// that the program is for.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "benchmarks/harness/hardware.h"
#include "benchmarks/scaling/load.h"
#include "benchmarks/scaling/markdown.h"
#include "benchmarks/scaling/measure.h"

ABSL_FLAG(double, minutes, 3, "how long to measure");
ABSL_FLAG(std::string, place, "packed", "packed or spread: how threads take caches and sockets");
ABSL_FLAG(std::vector<std::string>, threads, {}, "the thread counts, such as 1,8,64");
ABSL_FLAG(std::string, out, absl::StrCat("host", HOST_CORES, ".md"), "the page's file");

namespace bench {
namespace {

constexpr int kRepetitions = 3;
constexpr Pace kServersPace{1000, 1000};
constexpr Pace kPaces[] = {{0, 0}, {2000, 0}, kServersPace, {10'000, 10'000}};

[[noreturn]] void refuse(const std::string& reason) {
  absl::FPrintF(stderr, "%s\n", reason);
  std::_Exit(2);
}

std::vector<std::size_t> thread_counts() {
  std::vector<std::size_t> counts;
  for (const std::string& text : absl::GetFlag(FLAGS_threads)) {
    std::size_t& count = counts.emplace_back();
    if (!absl::SimpleAtoi(text, &count) || count < 1 || count > 4096) {
      refuse("--threads needs numbers from 1 to 4096, not '" + text + "'");
    }
  }
  if (counts.empty()) {
    for (std::size_t count = 1; count < HOST_CORES; count *= 2) counts.push_back(count);
    counts.push_back(HOST_CORES);
  }
  std::ranges::sort(counts);
  return counts;
}

class Page {
 public:
  Page(std::vector<std::size_t> counts, const std::string& place)
      : counts_(std::move(counts)),
        place_(place),
        cpus_(placed(allowed_cpus(), place == "packed" ? Placement::kPacked : Placement::kSpread)) {
  }

  // Contenders alternate within each repetition, so that a slow spell of the host hits them alike.
  void measure_all(double minutes) {
    std::size_t runs = 0;
    for (const Load& load : loads_) runs += load.contenders.size();
    runs *= kRepetitions * std::size(kPaces) * counts_.size();
    seconds_ = 60 * minutes / static_cast<double>(runs);
    for (int repetition = 1; repetition <= kRepetitions; ++repetition) {
      for (const Load& load : loads_) {
        absl::FPrintF(stderr, "repetition %d of %d: %s\n", repetition, kRepetitions, load.name);
        measure_latencies();
        for (const Pace pace : kPaces) measure_one(load, pace);
      }
    }
  }

  // It fits a screen.
  std::string summary() const {
    std::string text = absl::StrFormat(
        "# How the tables scale on one host\n\n"
        "Millions of transactions a second on %s threads, with 1 µs of work in each and a pause of "
        "1 µs.\n"
        "The last column is the same ratio with 2 µs of work and no pause.\n\n%s",
        label(counts_.back()),
        table_head(
            {"load", "mvcckit", "best rival", "its rate", "ours over that", "with no pause"}));
    for (const Load& load : loads_) text += summary_row(load);
    return text + "\n" + host();
  }

  std::string details() const {
    std::string text = absl::StrFormat(
        "\n## By thread count\n\n"
        "A cell has the total rate in millions a second; the p99 and the maximum of the\n"
        "microseconds that a transaction spends outside its own work; and the slowest thread's\n"
        "count as a share of the mean. There were %d runs of %s ms, and latency was timed for a\n"
        "third of each. The maximum is over all the runs, and the other figures are medians.\n",
        kRepetitions, figure(1e3 * seconds_));
    for (const Load& load : loads_) {
      absl::StrAppend(&text, "\n### ", load.name, "\n\n", load.transaction, "\n\n",
                      table_head({"work, µs", "pause, µs", "threads"}, load));
      for (const Pace pace : kPaces) {
        for (const std::size_t threads : counts_) text += detailed_row(load, pace, threads);
      }
    }
    return text;
  }

 private:
  // From the first CPU to one of each kind. It is repeated, since a virtual machine's CPUs may
  // move.
  void measure_latencies() {
    const Cpu& first = cpus_[0];
    std::set<std::string> done;
    for (const Cpu& cpu : std::span(cpus_).subspan(1)) {
      const char* const relation = cpu.core == first.core       ? "within a core"
                                   : cpu.cache == first.cache   ? "between cores that share a cache"
                                   : cpu.socket == first.socket ? "between caches"
                                                                : "between sockets";
      if (done.insert(relation).second) latencies_[relation].push_back(transfer_time(first, cpu));
    }
  }

  void measure_one(const Load& load, Pace pace) {
    for (const std::size_t threads : counts_) {
      for (const Contender& one : load.contenders) {
        runs_[{&one, pace, threads}].push_back(measure(one, {threads, pace, seconds_}, cpus_));
      }
    }
  }

  Measurement result(const Contender& contender, Pace pace, std::size_t threads) const {
    return combine(runs_.at({&contender, pace, threads}));
  }

  std::string summary_row(const Load& load) const {
    std::vector<const Contender*> rivals;
    for (const Contender& one : load.contenders) {
      if (one.is_rival) rivals.push_back(&one);
    }
    const auto rate = [&](const Contender* one, Pace pace) {
      return result(*one, pace, counts_.back()).rate;
    };
    const auto best = [&](Pace pace) {
      return std::ranges::max(rivals, {}, [&](auto* one) { return rate(one, pace); });
    };
    const auto ratio = [&](Pace pace) {
      return figure(rate(load.contenders.data(), pace) / rate(best(pace), pace));
    };
    const std::string ours = figure(rate(load.contenders.data(), kServersPace));
    if (rivals.empty()) return table_row({load.name, ours, "", "", "", ""});
    return table_row({load.name, ours, best(kServersPace)->name,
                      figure(rate(best(kServersPace), kServersPace)), ratio(kServersPace),
                      ratio(kPaces[1])});
  }

  std::string label(std::size_t threads) const {
    return absl::StrCat(threads, threads > cpus_.size() ? " (sharing cores)" : "");
  }

  std::string detailed_row(const Load& load, Pace pace, std::size_t threads) const {
    return table_row({figure(pace.work / 1e3), figure(pace.pause / 1e3), label(threads)}, load,
                     load, [&](const Contender& one) {
                       const Measurement found = result(one, pace, threads);
                       return absl::StrFormat("**%s** %s / %s, %.0f%%", figure(found.rate),
                                              figure(found.p99 / 1e3), figure(found.longest / 1e3),
                                              100 * found.slowest_share);
                     });
  }

  std::string host() const {
    std::string text = table_head({"host", ""});
    for (const auto& [key, value] : describe_host()) {
      text += table_row({absl::StrReplaceAll(key, {{"_", " "}}), value});
    }
    text += table_row({"placement", place_});
    for (auto [relation, times] : latencies_) {
      std::ranges::sort(times);
      text += table_row({"latency " + relation,
                         absl::StrCat(figure(times[times.size() / 2]), " ns, from ",
                                      figure(times.front()), " to ", figure(times.back()))});
    }
    if (counts_.back() <= cpus_.size()) return text;
    return text +
           "\nSome runs have more threads than this host has cores. They say nothing about "
           "scaling.\n";
  }

  std::vector<std::size_t> counts_;
  std::string place_;
  std::vector<Cpu> cpus_;
  std::vector<Load> loads_ = real_loads();
  std::map<std::string, std::vector<double>> latencies_;
  double seconds_ = 0;  // Of one run.
  std::map<std::tuple<const Contender*, Pace, std::size_t>, std::vector<Measurement>> runs_;
};

void write_page() {
  const std::string place = absl::GetFlag(FLAGS_place);
  if (place != "packed" && place != "spread") {
    refuse("--place is packed or spread, not '" + place + "'");
  }
  const double minutes = absl::GetFlag(FLAGS_minutes);
  if (!(minutes > 0 && minutes <= 1440)) refuse("--minutes needs a positive number, up to 1440");
  Page page(thread_counts(), place);

  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread exists yet.
  const char* const caller = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::string path = std::filesystem::path(caller ? caller : ".") / absl::GetFlag(FLAGS_out);
  if (!std::ofstream(path, std::ios::app)) refuse("cannot write to " + path);

  page.measure_all(minutes);
  const std::string summary = page.summary();
  absl::PrintF("%s\n", summary);
  if (!(std::ofstream(path) << summary << page.details() << std::flush)) {
    refuse("cannot write to " + path);
  }
  absl::PrintF("The whole page, with every thread count, is in %s\n", path);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
  if (rest.size() > 1) bench::refuse(absl::StrCat("unexpected argument '", rest[1], "'"));
  bench::write_page();
}
