load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

cc_library(
    name = "support",
    testonly = True,
    hdrs = glob([
        "stress/*.h",
        "support/*.h",
    ]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:atomic_u64",
        "//:csn_table",
        "//:invalidation_ring",
        "//:misuse",
        "//:robust_lock",
        "//:shared_memory",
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
        srcs = glob(["*/%s_test.cc" % name]),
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
        "commit_log": ["//:commit_log"],
        "csn_table": ["//:snapshot_text"],
        "dead_process": [
            "//:diagnosis",
            "//:snapshot_import",
        ],
        "diagnosis": ["//:diagnosis"],
        "horizon": ["//:horizon"],
        "invalidation_ring": [],
        "isolation": ["//examples:steps"],
        "lapping": [],
        "lines": ["//benchmarks/lines:cores"],
        "lock": ["//:lock"],
        "misuse": [],
        "predicate_locks": ["//:predicate_locks"],
        "restart": [
            "//:diagnosis",
            "//:snapshot_import",
        ],
        "schedule": ["//examples:schedule"],
        "serializability": ["//examples:store"],
        "shared_memory": [
            "//:commit_log",
            "//:snapshot_import",
            "//:subscriber_registry",
            "//:waiters",
        ],
        "snapshot": ["//:snapshot"],
        "snapshot_cache": [
            "//:snapshot_cache",
            "//examples:connection_array",
        ],
        "snapshot_import": ["//:snapshot_import"],
        "snapshot_text": ["//:snapshot_text"],
        "ssi": [],
        "store": [
            "//examples:bank",
            "//examples:store",
        ],
        "stress": [],
        "subscriber_registry": ["//:subscriber_registry"],
        "table": ["//examples:schedule"],
        "waiters": ["//:waiters"],
        "xid": ["//:xid"],
        "xid_scan": ["//:xid_set"],
        "xid_set": ["//:xid_set"],
    }.items()
]

cc_binary(
    name = "killtest",
    testonly = True,
    srcs = [
        "processes/cluster.h",
        "processes/killtest.cc",
    ],
    deps = [
        ":support",
        "//:diagnosis",
        "//:snapshot_import",
        "//:subscriber_registry",
        "//:waiters",
        "@abseil-cpp//absl/strings",
    ],
)

cc_binary(
    name = "soak",
    testonly = True,
    srcs = ["stress/soak.cc"],
    deps = [
        ":support",
        "//examples:bank",
    ],
)
