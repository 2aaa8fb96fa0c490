load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":component_test.bzl", "component_test", "test_units")

package(default_testonly = True)

component_test(
    name = "atomic_u64_test",
    src = "base/atomic_u64_test.cc",
    deps = [
        ":support",
        "//:atomic_u64",
    ],
)

component_test(
    name = "lock_test",
    src = "base/lock_test.cc",
    deps = [
        ":support",
        "//:lock",
        "//include/mvcckit/internal/base",
    ],
)

component_test(
    name = "misuse_test",
    src = "base/misuse_test.cc",
    deps = [
        ":support",
        "//:misuse",
    ],
)

component_test(
    name = "result_test",
    src = "base/result_test.cc",
    deps = [
        ":support",
        "//:result",
    ],
)

component_test(
    name = "xid_test",
    src = "base/xid_test.cc",
    deps = ["//:xid"],
)

component_test(
    name = "snapshot_test",
    src = "snapshot/snapshot_test.cc",
    deps = [
        ":support",
        "//:snapshot",
    ],
)

component_test(
    name = "lookups_test",
    src = "snapshot/lookups_test.cc",
    deps = [
        ":lookups",
        ":support",
        "//:flat_snapshot",
        "//:snapshot",
        "//include/mvcckit/internal/snapshot",
    ],
)

component_test(
    name = "snapshot_text_test",
    src = "snapshot/snapshot_text_test.cc",
    data = [
        "//tests/data:schedule.txt",
        "//tests/data:snapshots.txt",
    ],
    deps = [
        ":support",
        "//:snapshot_text",
    ],
)

component_test(
    name = "xid_scan_test",
    src = "snapshot/xid_scan_test.cc",
    deps = [
        ":support",
        "//include/mvcckit/internal/snapshot",
    ],
)

component_test(
    name = "xid_set_test",
    src = "snapshot/xid_set_test.cc",
    deps = [
        ":support",
        "//:xid_set",
    ],
)

component_test(
    name = "horizon_test",
    src = "horizon/horizon_test.cc",
    by_policy = True,
    deps = [
        ":support",
        "//:horizon",
    ],
)

component_test(
    name = "snapshot_cache_test",
    src = "horizon/snapshot_cache_test.cc",
    by_policy = True,
    deps = [
        ":support",
        "//:snapshot_cache",
        "//examples:connection_array",
    ],
)

component_test(
    name = "background_test",
    src = "table/background_test.cc",
    deps = [
        ":support",
        ":tables",
        "//:background",
        "//:census",
        "//:diagnosis",
        "//:read_pin",
        "//:snapshot_import",
    ],
)

component_test(
    name = "census_test",
    src = "table/census_test.cc",
    deps = [
        ":interruptions",
        ":processes",
        ":support",
        ":tables",
        "//:census",
        "//:diagnosis",
        "//:snapshot_import",
    ],
)

component_test(
    name = "commit_log_test",
    src = "table/commit_log_test.cc",
    by_policy = True,
    deps = [
        ":processes",
        ":support",
        ":tables",
        "//:commit_log",
    ],
)

component_test(
    name = "csn_table_test",
    src = "table/csn_table_test.cc",
    deps = [
        ":counting",
        ":support",
        "//:csn_table",
        "//:snapshot_text",
    ],
)

component_test(
    name = "table_lookups_test",
    src = "table/table_lookups_test.cc",
    deps = [
        ":counting",
        ":lookups",
        ":support",
        "//:csn_table",
        "//:transaction_table",
    ],
)

[
    cc_test(
        name = name + "_test",
        size = "small",
        srcs = [
            "c/%s_test.c" % name,
            "c/check.h",
        ],
        copts = ["-std=c11"],
        deps = ["//:c_api"] + deps,
    )
    for name, deps in {
        "c_api": [],
        "c_clean_up": [],
        "c_ssi": ["//:c_ssi"],
    }.items()
]

component_test(
    name = "c_api_memory_test",
    src = "memory/c_api_test.cc",
    deps = [
        ":heap",
        "//:c_api",
    ],
)

component_test(
    name = "diagnosis_test",
    src = "table/diagnosis_test.cc",
    deps = [
        ":support",
        ":tables",
        "//:diagnosis",
    ],
)

component_test(
    name = "expiry_test",
    src = "table/expiry_test.cc",
    deps = [
        ":processes",
        ":support",
        ":tables",
        "//:census",
        "//:diagnosis",
        "//:expirable_reader",
        "//:snapshot_import",
    ],
)

component_test(
    name = "cost_test",
    src = "table/cost_test.cc",
    deps = [
        ":counting",
        ":support",
        ":tables",
        "//:census",
        "//:commit_queue",
        "//:diagnosis",
        "//:shared_memory",
    ],
)

component_test(
    name = "interruption_test",
    src = "table/interruption_test.cc",
    deps = [
        ":interruptions",
        ":support",
        ":tables",
        "//:census",
        "//:commit_log",
        "//:diagnosis",
        "//:snapshot_import",
    ],
)

component_test(
    name = "owners_test",
    src = "table/owners_test.cc",
    deps = [
        ":support",
        ":tables",
        "//:diagnosis",
    ],
)

component_test(
    name = "lines_test",
    src = "table/lines_test.cc",
    deps = [
        ":support",
        ":tables",
        "//:invalidation_ring",
        "//benchmarks/machine",
    ],
)

component_test(
    name = "restart_test",
    src = "table/restart_test.cc",
    deps = [
        ":processes",
        ":support",
        ":tables",
        "//:diagnosis",
        "//:shared_memory",
        "//:snapshot_import",
    ],
)

component_test(
    name = "schedule_test",
    src = "table/schedule_test.cc",
    deps = [
        "//:transaction_table",
        "//examples:schedule",
    ],
)

component_test(
    name = "snapshot_import_test",
    src = "table/snapshot_import_test.cc",
    deps = [
        ":support",
        ":tables",
        "//:horizon",
        "//:snapshot_cache",
        "//:snapshot_import",
    ],
)

component_test(
    name = "table_test",
    src = "table/table_test.cc",
    by_policy = True,
    data = ["//tests/data:schedule.txt"],
    deps = [
        ":support",
        ":tables",
        "//:horizon",
        "//examples:schedule",
    ],
)

component_test(
    name = "commit_queue_test",
    src = "log/commit_queue_test.cc",
    deps = [
        ":counting",
        ":interruptions",
        ":processes",
        ":support",
        ":tables",
        "//:commit_queue",
        "//:snapshot_import",
    ],
)

component_test(
    name = "follower_test",
    src = "log/follower_test.cc",
    data = ["//tests/data:standby.txt"],
    deps = [
        ":interruptions",
        ":processes",
        ":support",
        ":tables",
        "//:census",
        "//:commit_queue",
        "//:follower",
        "//:snapshot_import",
        "//include/mvcckit/internal/base",
    ],
)

component_test(
    name = "invalidation_ring_test",
    src = "ring/invalidation_ring_test.cc",
    by_policy = True,
    deps = [
        ":support",
        "//:invalidation_ring",
    ],
)

component_test(
    name = "subscriber_registry_test",
    src = "ring/subscriber_registry_test.cc",
    by_policy = True,
    deps = [
        ":counting",
        ":processes",
        ":support",
        "//:subscriber_registry",
    ],
)

component_test(
    name = "predicate_locks_test",
    src = "ssi/predicate_locks_test.cc",
    deps = [
        ":counting",
        ":support",
        "//:predicate_locks",
    ],
)

component_test(
    name = "lock_tree_test",
    src = "ssi/lock_tree_test.cc",
    deps = [
        ":counting",
        ":interruptions",
        ":support",
        "//:predicate_locks",
    ],
)

component_test(
    name = "shared_ssi_test",
    src = "processes/shared_ssi_test.cc",
    deps = [
        ":interruptions",
        ":processes",
        ":support",
        "//:census",
        "//:ssi",
        "//:transaction_table",
    ],
)

component_test(
    name = "ssi_test",
    src = "ssi/ssi_test.cc",
    deps = [
        ":by_hand",
        ":counting",
        ":support",
        "//:ssi",
    ],
)

component_test(
    name = "handover_test",
    src = "ssi/handover_test.cc",
    deps = [
        ":by_hand",
        ":support",
        "//:ssi",
        "//include/mvcckit/internal/base",
        "@abseil-cpp//absl/strings",
    ],
)

component_test(
    name = "ranges_test",
    src = "ssi/ranges_test.cc",
    deps = [
        ":support",
        "//:predicate_locks",
        "//include/mvcckit/internal/predicate_locks",
    ],
)

component_test(
    name = "budget_test",
    src = "memory/budget_test.cc",
    deps = [
        ":heap",
        ":support",
        "//:ssi",
    ],
)

component_test(
    name = "histories_test",
    src = "store/histories_test.cc",
    deps = [
        ":history",
        "//examples:steps",
        "@abseil-cpp//absl/strings",
    ],
)

component_test(
    name = "origin_test",
    src = "store/origin_test.cc",
    deps = [
        ":support",
        "//:follower",
        "//:snapshot_import",
        "//:ssi",
        "//:transaction_table",
    ],
)

cc_library(
    name = "engine",
    hdrs = ["transaction/engine.h"],
    deps = [
        "//:commit_log",
        "//:commit_queue",
        "//:csn_table",
        "//:scoped_transaction",
        "//:ssi",
        "//:transaction_table",
        "@googletest//:gtest",
    ],
)

[
    component_test(
        name = "transaction_%s_test" % name,
        src = "transaction/%s_test.cc" % name,
        deps = deps + [
            ":engine",
            ":support",
        ],
    )
    for name, deps in {
        "lifetime": ["//:census"],
        "log": [],
        "reads": ["//:catalog_cache"],
        "termination": [":processes"],
        "writes": [],
    }.items()
]

component_test(
    name = "dead_process_test",
    src = "processes/dead_process_test.cc",
    deps = [
        ":interruptions",
        ":processes",
        ":support",
        ":tables",
        "//:commit_log",
        "//:diagnosis",
        "//:invalidation_ring",
        "//:snapshot_import",
        "//:subscriber_registry",
    ],
)

component_test(
    name = "lifetime_test",
    src = "processes/lifetime_test.cc",
    deps = [
        ":processes",
        ":support",
        ":tables",
        "//:horizon",
        "//:scoped_transaction",
        "//:snapshot_cache",
        "//:subscriber_registry",
    ],
)

component_test(
    name = "pages_test",
    src = "processes/pages_test.cc",
    deps = [
        ":processes",
        ":support",
        ":tables",
        "//:commit_log",
        "//:commit_queue",
        "//:invalidation_ring",
        "//:shared_memory",
    ],
)

component_test(
    name = "shared_memory_test",
    src = "processes/shared_memory_test.cc",
    by_policy = True,
    deps = [
        ":counting",
        ":processes",
        ":support",
        ":tables",
        "//:commit_log",
        "//:horizon",
        "//:invalidation_ring",
        "//:shared_memory",
        "//:snapshot_import",
        "//:snapshot_text",
        "//:subscriber_registry",
        "//:waiters",
    ],
)

component_test(
    name = "waiters_test",
    src = "processes/waiters_test.cc",
    deps = [
        ":support",
        "//:csn_table",
        "//:invalidation_ring",
        "//:transaction_table",
        "//:waiters",
    ],
)

component_test(
    name = "memory_snapshots_test",
    src = "memory/snapshots_test.cc",
    deps = [
        ":heap",
        ":support",
        ":tables",
        "//:census",
        "//:commit_log",
        "//:invalidation_ring",
        "//:snapshot_import",
        "//:xid_set",
    ],
)

component_test(
    name = "memory_ssi_test",
    src = "memory/ssi_test.cc",
    deps = [
        ":heap",
        ":support",
        "//:predicate_locks",
        "//:ssi",
    ],
)

component_test(
    name = "memory_store_test",
    src = "memory/store_test.cc",
    deps = [
        ":heap",
        "//examples:store",
    ],
)

component_test(
    name = "allocation_test",
    src = "memory/allocation_test.cc",
    deps = [
        ":heap",
        ":interruptions",
        ":support",
        ":tables",
        "//:invalidation_ring",
        "//:shared_memory",
        "//:ssi",
        "//:transaction_table",
        "//:xid_set",
    ],
)

component_test(
    name = "stress_test",
    src = "stress/stress_test.cc",
    by_policy = True,
    deps = [
        ":cache_stress",
        ":ring_stress",
        ":support",
        ":table_stress",
        ":tables",
    ],
)

component_test(
    name = "isolation_test",
    src = "store/isolation_test.cc",
    data = ["//tests/data:isolation.txt"],
    deps = [
        "//examples:steps",
        "@abseil-cpp//absl/strings",
    ],
)

component_test(
    name = "serializability_test",
    src = "store/serializability_test.cc",
    deps = [
        ":history",
        ":ssi_stress",
        ":support",
        "//:csn_table",
        "//:transaction_table",
        "//examples:store",
    ],
)

component_test(
    name = "store_test",
    src = "store/store_test.cc",
    deps = [
        ":support",
        ":tables",
        "//examples:bank",
        "//examples:long_readers",
        "//examples:store",
    ],
)

cc_binary(
    name = "killtest",
    srcs = [
        "processes/cluster.h",
        "processes/killtest.cc",
    ],
    deps = [
        ":processes",
        ":seeded_run",
        "//:csn_table",
        "//:diagnosis",
        "//:invalidation_ring",
        "//:snapshot_import",
        "//:subscriber_registry",
        "//:transaction_table",
        "//:waiters",
        "@abseil-cpp//absl/cleanup",
    ],
)

cc_binary(
    name = "crashtest",
    srcs = [
        "log/crash_node.h",
        "log/crashtest.cc",
    ],
    tags = ["manual"],
    deps = [
        ":processes",
        ":seeded_run",
        "//examples:durable",
        "@abseil-cpp//absl/cleanup",
    ],
)

# Manual, because it needs zlib. `tools/dev crashtest` runs it.
cc_test(
    name = "durable_test",
    size = "medium",
    srcs = ["log/durable_test.cc"],
    # The test's model of a disk stands between the example and these calls.
    linkopts = ["-Wl,--wrap=pwrite,--wrap=ftruncate,--wrap=fdatasync,--wrap=fsync"],
    linkstatic = True,
    tags = ["manual"],
    deps = [
        "//examples:durable",
        "//examples:store",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "soak",
    srcs = ["stress/soak.cc"],
    deps = [
        ":cache_stress",
        ":ring_stress",
        ":seeded_run",
        ":ssi_stress",
        ":support",
        ":table_stress",
        "//:csn_table",
        "//:transaction_table",
        "//examples:bank",
    ],
)

cc_library(
    name = "seeded_run",
    hdrs = ["support/seeded_run.h"],
    visibility = ["//tests/simulation:__pkg__"],
    deps = ["@abseil-cpp//absl/strings"],
)

cc_library(
    name = "support",
    hdrs = ["support/support.h"],
    deps = [
        "//:atomic_u64",
        "//:misuse",
        "//:result",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "tables",
    hdrs = ["support/tables.h"],
    deps = [
        ":support",
        "//:csn_table",
        "//:transaction_table",
    ],
)

cc_library(
    name = "heap",
    srcs = ["support/heap.cc"],
    hdrs = ["support/heap.h"],
    deps = ["@googletest//:gtest"],
    alwayslink = True,
)

cc_library(
    name = "lookups",
    hdrs = ["support/lookups.h"],
    deps = [
        "//:verdict",
        "//:xid",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "counting",
    hdrs = ["support/counting.h"],
    deps = ["//:atomic_u64"],
)

cc_library(
    name = "interruptions",
    hdrs = ["support/interruptions.h"],
    deps = [
        "//:atomic_u64",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "processes",
    hdrs = ["support/processes.h"],
    deps = ["//:shared_memory"],
)

cc_library(
    name = "by_hand",
    hdrs = ["ssi/by_hand.h"],
    deps = [
        ":support",
        "//:ssi",
    ],
)

cc_library(
    name = "history",
    hdrs = ["stress/history.h"],
    visibility = ["//tests/simulation:__pkg__"],
)

cc_library(
    name = "cache_stress",
    hdrs = ["stress/cache_stress.h"],
    deps = [
        ":support",
        "//:xid_set",
        "//examples:connection_array",
    ],
)

cc_library(
    name = "ring_stress",
    hdrs = ["stress/ring_stress.h"],
    deps = [
        ":support",
        "//:invalidation_ring",
    ],
)

cc_library(
    name = "ssi_stress",
    hdrs = ["stress/ssi_stress.h"],
    deps = [
        ":history",
        ":support",
        "//:snapshot_import",
        "//:ssi",
        "//:transaction_table",
    ],
)

cc_library(
    name = "table_stress",
    hdrs = ["stress/table_stress.h"],
    deps = [
        ":support",
        "//:transaction_table",
    ],
)

test_units(name = "tests")
