#include "benchmarks/machine/host.h"
#include "benchmarks/scaling/trials.h"

namespace bench {

std::vector<Load> modelled_loads() { return loads_on<machine::Host>(); }

}  // namespace bench
