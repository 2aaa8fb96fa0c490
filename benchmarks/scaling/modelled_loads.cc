#include "benchmarks/machine/host.h"
#include "benchmarks/scaling/logged_commits.h"
#include "benchmarks/scaling/trials.h"

namespace bench {

std::vector<Load> modelled_loads() { return loads_on<machine::Host>(); }

Load modelled_logged_commits(double flush_time) {
  return {
      "logged",
      "A transaction takes a snapshot, begins, appends a record and waits until it is visible.",
      {contender<LoggedCommits<machine::Host, OurCommitQueue>>("mvcckit", flush_time),
       contender<LoggedCommits<machine::Host, MutexAndCondvar>>("mutex_and_condvar", flush_time)}};
}

}  // namespace bench
