#include "benchmarks/harness.h"

int main(int argc, char** argv) { return bench::run(argc, argv, {.name = "peers"}); }
