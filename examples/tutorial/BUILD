load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "check",
    hdrs = ["check.h"],
    visibility = ["//examples/recipes:__pkg__"],
)

cc_library(
    name = "store",
    hdrs = ["store.h"],
    deps = ["//:transaction_table"],
)

cc_library(
    name = "transaction",
    hdrs = ["transaction.h"],
    deps = [
        ":check",
        ":store",
    ],
)

cc_test(
    name = "step1_snapshots",
    size = "small",
    srcs = ["step1_snapshots.cc"],
    deps = [
        ":check",
        ":store",
    ],
)

cc_test(
    name = "step2_conflicts",
    size = "small",
    srcs = ["step2_conflicts.cc"],
    deps = [
        ":check",
        ":store",
        ":transaction",
    ],
)

cc_test(
    name = "step3_clean_up",
    size = "small",
    srcs = ["step3_clean_up.cc"],
    deps = [
        ":check",
        ":store",
        ":transaction",
    ],
)

cc_test(
    name = "step4_catalog",
    size = "small",
    srcs = ["step4_catalog.cc"],
    deps = [
        ":check",
        ":store",
        ":transaction",
        "//:invalidation_ring",
    ],
)

cc_test(
    name = "step5_serializable",
    size = "small",
    srcs = ["step5_serializable.cc"],
    deps = [
        ":check",
        ":store",
        ":transaction",
        "//:predicate_lock_types",
        "//:scoped_transaction",
        "//:ssi",
    ],
)
