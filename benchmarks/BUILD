load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

cc_library(
    name = "harness",
    srcs = [
        "harness/harness.cc",
        "harness/progress.h",
        "harness/timekeeping.h",
    ],
    hdrs = ["harness/harness.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//:version",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ],
)

cc_test(
    name = "harness_test",
    size = "small",
    srcs = ["harness/harness_test.cc"],
    deps = [":harness"],
)

cc_library(
    name = "benchmarks",
    srcs = glob(["*_benchmark.cc"]),
    hdrs = glob(["rivals/*.h"]) + ["ours.h"],
    deps = [
        ":harness",
        "//:atomic_u64",
        "//:commit_log",
        "//:csn_table",
        "//:diagnosis",
        "//:invalidation_ring",
        "//:lock",
        "//:predicate_locks",
        "//:robust_lock",
        "//:snapshot",
        "//:snapshot_import",
        "//:snapshot_text",
        "//:ssi",
        "//:subscriber_registry",
        "//:transaction_table",
        "//:waiters",
        "//:xid",
        "//:xid_set",
        "//benchmarks/lines:cores",
        "//examples:connection_array",
        "//examples:store",
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/bitmap_table",
        "//include/mvcckit/internal/predicate_locks",
        "//include/mvcckit/internal/snapshot",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/strings",
        "@boost.lockfree",
        "@boost.unordered",
        "@google_benchmark//:benchmark",
    ],
    alwayslink = True,
)

[
    cc_binary(
        name = name,
        srcs = ["harness/main.cc"],
        data = ["//tests/data:snapshots.txt"],
        local_defines = ["HOST_CORES=%d" % cores],
        deps = [
            ":benchmarks",
            ":harness",
        ],
    )
    for name, cores in {
        "host32": 32,
        "host80": 80,
        "this_host": 0,
    }.items()
]
