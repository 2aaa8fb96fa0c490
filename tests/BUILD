load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

cc_library(
    name = "support",
    testonly = True,
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:atomic_u64",
        "//:csn_table",
        "//:invalidation_ring",
        "//:misuse",
        "//:ssi",
        "//:transaction_table",
        "//:xid_set",
        "//examples:connection_array",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

[
    cc_test(
        name = name + "_test",
        size = "medium",
        srcs = [name + "_test.cc"],
        data = [
            "//tests/data:isolation.txt",
            "//tests/data:schedule.txt",
            "//tests/data:snapshots.txt",
        ],
        deps = deps + [":support"],
    )
    for name, deps in {
        "allocation": [],
        "atomic_u64": [],
        "csn_table": ["//:snapshot_text"],
        "horizon": ["//:horizon"],
        "invalidation_ring": [],
        "isolation": ["//examples:steps"],
        "lapping": [],
        "lock": ["//:lock"],
        "misuse": [],
        "predicate_locks": ["//:predicate_locks"],
        "schedule": ["//examples:schedule"],
        "serializability": ["//examples:store"],
        "snapshot": ["//:snapshot"],
        "snapshot_cache": [
            "//:snapshot_cache",
            "//examples:connection_array",
        ],
        "snapshot_text": ["//:snapshot_text"],
        "ssi": [],
        "store": [
            "//examples:bank",
            "//examples:store",
        ],
        "stress": [],
        "table": ["//examples:schedule"],
        "xid": ["//:xid"],
        "xid_scan": ["//:xid_set"],
        "xid_set": ["//:xid_set"],
    }.items()
]

cc_binary(
    name = "soak",
    testonly = True,
    srcs = ["soak.cc"],
    deps = [
        ":support",
        "//examples:bank",
    ],
)
