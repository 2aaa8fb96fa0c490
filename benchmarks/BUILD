load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = [":__subpackages__"])

cc_library(
    name = "basics",
    hdrs = ["harness/basics.h"],
)

cc_library(
    name = "hardware",
    srcs = ["harness/hardware.cc"],
    hdrs = ["harness/hardware.h"],
    deps = [
        ":basics",
        "//:version",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "harness",
    srcs = [
        "harness/harness.cc",
        "harness/progress.h",
        "harness/timekeeping.h",
    ],
    hdrs = ["harness/harness.h"],
    deps = [
        ":basics",
        ":hardware",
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

# These need nothing beyond abseil.
TABLES = glob(["rivals/*_table.h"]) + [
    "ours.h",
    "rivals/host.h",
    "rivals/locks.h",
    "rivals/simd_scan.h",
    "rivals/two_counters.h",
]

cc_library(
    name = "tables",
    hdrs = TABLES,
    deps = [
        "//:atomic_u64",
        "//:lock",
        "//:owner",
        "//:xid",
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/snapshot",
    ],
)

cc_library(
    name = "benchmarks",
    srcs = glob(["*_benchmark.cc"]) + ["writers.h"],
    hdrs = glob(
        ["rivals/*.h"],
        exclude = TABLES,
    ),
    deps = [
        ":basics",
        ":harness",
        ":tables",
        "//:atomic_u64",
        "//:catalog_cache",
        "//:census",
        "//:commit_log",
        "//:csn_table",
        "//:diagnosis",
        "//:flat_snapshot",
        "//:follower",
        "//:invalidation_ring",
        "//:predicate_locks",
        "//:shared_memory",
        "//:snapshot",
        "//:snapshot_import",
        "//:snapshot_text",
        "//:ssi",
        "//:subscriber_registry",
        "//:transaction_table",
        "//:waiters",
        "//:xid",
        "//:xid_set",
        "//benchmarks/scaling",
        "//examples:connection_array",
        "//examples:long_readers",
        "//examples:store",
        "//include/mvcckit/internal/snapshot",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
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
        "host32_sweep": 32,
        "host80_sweep": 80,
        "this_host": 0,
    }.items()
]

[
    cc_binary(
        name = "host%d" % cores,
        srcs = ["//benchmarks/scaling:page.cc"],
        local_defines = ["HOST_CORES=%d" % cores],
        deps = [
            ":hardware",
            "//benchmarks/scaling",
            "@abseil-cpp//absl/flags:flag",
            "@abseil-cpp//absl/flags:parse",
            "@abseil-cpp//absl/strings",
            "@abseil-cpp//absl/strings:str_format",
        ],
    )
    for cores in (32, 80)
]
