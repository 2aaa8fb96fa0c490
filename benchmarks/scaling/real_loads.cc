#include "benchmarks/rivals/host.h"
#include "benchmarks/scaling/trials.h"

namespace bench {

std::vector<Load> real_loads() { return loads_on<rivals::RealHost>(); }

}  // namespace bench
