// What `tools/dev isolation` runs: steps on standard input, and their results on standard output.

#include <iostream>

#include "examples/isolation/steps.h"

int main() {
  const std::optional<std::string> error = isolation::run_steps(std::cin, std::cout);
  if (error) std::cerr << *error << '\n';
  return error ? 2 : 0;
}
