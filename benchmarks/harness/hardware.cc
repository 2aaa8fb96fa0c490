#include "benchmarks/harness/hardware.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "benchmarks/harness/basics.h"
#include "mvcckit/version.h"

namespace bench {
namespace {

#ifdef __clang__
constexpr const char* kCompiler = __VERSION__;
#else
constexpr const char* kCompiler = "GCC " __VERSION__;
#endif

// What follows `key` and any separator in the first line of the file that starts with it.
std::string field(const std::string& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.erase(0, line.find_first_not_of(" \t:", key.size()));
  }
  return "unknown";
}

Cpu read_cpu(std::size_t number) {
  const std::string folder = absl::StrCat("/sys/devices/system/cpu/cpu", number);
  const std::string socket = field(folder + "/topology/physical_package_id");
  return {number, field(folder + "/topology/thread_siblings_list"),
          socket + ":" + field(folder + "/cache/index3/shared_cpu_list"), socket};
}

std::size_t count_of(std::string Cpu::* part) {
  std::set<std::string> seen;
  for (const Cpu& cpu : allowed_cpus()) seen.insert(cpu.*part);
  return seen.size();
}

// Numbers the members of each group from zero, in the order in which they first appear.
class Ranks {
 public:
  std::size_t of(const std::string& member, const std::string& group) {
    std::map<std::string, std::size_t>& members = groups_[group];
    return members.try_emplace(member, members.size()).first->second;
  }

 private:
  std::map<std::string, std::map<std::string, std::size_t>> groups_;
};

}  // namespace

const std::vector<Cpu>& allowed_cpus() {
  static const std::vector<Cpu> all = [] {
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof(allowed), &allowed) == 0, "sched_getaffinity failed");
    std::vector<Cpu> found;
    for (std::size_t number = 0; number < CPU_SETSIZE; ++number) {
      if (CPU_ISSET(number, &allowed)) found.push_back(read_cpu(number));
    }
    return found;
  }();
  return all;
}

std::vector<Cpu> placed(std::vector<Cpu> cpus, Placement placement) {
  std::array<Ranks, 4> ranks;
  std::map<std::size_t, std::array<std::size_t, 4>> keys;
  for (const Cpu& cpu : cpus) {
    const std::size_t sibling = ranks[0].of(std::to_string(cpu.number), cpu.core);
    const std::size_t core = ranks[1].of(cpu.core, cpu.cache);
    const std::size_t cache = ranks[2].of(cpu.cache, cpu.socket);
    const std::size_t socket = ranks[3].of(cpu.socket, "");
    keys[cpu.number] = placement == Placement::kPacked ? std::array{sibling, socket, cache, core}
                                                       : std::array{sibling, core, cache, socket};
  }
  std::ranges::sort(cpus, {}, [&](const Cpu& cpu) { return keys[cpu.number]; });
  return cpus;
}

void pin_this_thread(const Cpu& cpu) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu.number, &one);
  require(sched_setaffinity(0, sizeof(one), &one) == 0, "sched_setaffinity failed");
}

std::vector<std::pair<std::string, std::string>> describe_host() {
  utsname system{};
  require(uname(&system) == 0, "uname failed");
  return {{"cpu", absl::StrCat(field("/proc/cpuinfo", "model name"), ", family ",
                               field("/proc/cpuinfo", "cpu family"))},
          {"cores_used", std::to_string(allowed_cpus().size())},
          {"topology", absl::StrCat("sockets: ", count_of(&Cpu::socket), ", last-level caches: ",
                                    count_of(&Cpu::cache), ", cores: ", count_of(&Cpu::core),
                                    ", hardware threads: ", allowed_cpus().size())},
          {"numa_nodes", field("/sys/devices/system/node/online")},
          {"memory", field("/proc/meminfo", "MemTotal")},
          {"system", absl::StrCat(system.sysname, " ", system.release, " ", system.machine)},
          {"compiler", kCompiler},
          {"mvcckit", std::string(mvcckit::kVersion)}};
}

}  // namespace bench
