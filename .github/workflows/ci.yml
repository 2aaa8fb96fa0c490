# The jobs of .ci/full side by side, and two that need another host or a network.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-24.04
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
    steps:
      - uses: actions/checkout@v5
      - id: list
        run: echo "jobs=$(.ci/job --list | jq -Rcn '[inputs]')" >>"$GITHUB_OUTPUT"

  debian:
    name: ${{ matrix.job }} on ${{ matrix.runner }}
    needs: list
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04]
        job: ${{ fromJSON(needs.list.outputs.jobs) }}
        # Real AArch64 cores reorder memory accesses, which the emulator in the job aarch64 does not.
        include:
          - runner: ubuntu-24.04-arm
            job: test tsan policies soak killtest
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Leave the sanitizers room in the address space
        run: sudo sysctl vm.mmap_rnd_bits=28
      # ThreadSanitizer on AArch64 calls personality(), which Docker's default profile refuses.
      - name: Run on Debian 12
        run: >
          docker run --rm --init --security-opt seccomp=unconfined --volume "$PWD:/checkout:ro"
          debian:12 sh -c 'cp -R /checkout /mvcckit && /mvcckit/.ci/job ${{ matrix.job }}'

  bazel-9:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      USE_BAZEL_VERSION: 9.0.0 # The runner's `bazel` is Bazelisk.
    steps:
      - uses: actions/checkout@v5
      - name: Leave the sanitizers room in the address space
        run: sudo sysctl vm.mmap_rnd_bits=28
      - run: .ci/job modules
