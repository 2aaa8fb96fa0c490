load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "benchmarks",
    srcs = glob(["*_benchmark.cc"]),
    hdrs = glob(["rivals/*.h"]) + ["harness.h"],
    deps = [
        "//:atomic_u64",
        "//:commit_log",
        "//:csn_table",
        "//:invalidation_ring",
        "//:lock",
        "//:predicate_locks",
        "//:robust_lock",
        "//:snapshot_text",
        "//:ssi",
        "//:transaction_table",
        "//:waiters",
        "//:xid",
        "//:xid_set",
        "//examples:store",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@boost.lockfree",
        "@boost.unordered",
        "@google_benchmark//:benchmark",
    ],
    alwayslink = True,
)

[
    cc_binary(
        name = name,
        srcs = ["harness.cc"],
        data = ["//tests/data:snapshots.txt"],
        local_defines = ["HOST_CORES=%d" % cores],
        deps = [":benchmarks"],
    )
    for name, cores in {
        "host32": 32,
        "host80": 80,
        "this_host": 0,
    }.items()
]
