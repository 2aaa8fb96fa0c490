load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:__subpackages__"])

cc_test(
    name = "quick_start",
    size = "small",
    srcs = ["quick_start.cc"],
    deps = ["//:transaction_table"],
)

cc_test(
    name = "quick_start_c",
    size = "small",
    srcs = ["quick_start.c"],
    copts = ["-std=c11"],
    deps = ["//:c_api"],
)

cc_test(
    name = "processes",
    size = "small",
    srcs = ["processes.cc"],
    deps = [
        "//:diagnosis",
        "//:scoped_transaction",
        "//:shared_memory",
        "//:transaction_table",
    ],
)

cc_library(
    name = "connection_array",
    hdrs = ["connection_array.h"],
    deps = [
        "//:atomic_u64",
        "//:horizon",
        "//:snapshot",
        "//:snapshot_cache",
    ],
)

cc_library(
    name = "store",
    srcs = ["store/store.cc"],
    hdrs = glob(["store/*.h"]),
    deps = [
        "//:catalog_cache",
        "//:census",
        "//:csn_table",
        "//:lock",
        "//:scoped_transaction",
        "//:ssi",
        "//:transaction_table",
    ],
)

# Manual, because only this and its tests need zlib.
cc_library(
    name = "durable",
    srcs = ["durable/files.cc"],
    hdrs = glob(["durable/*.h"]),
    tags = ["manual"],
    deps = [
        ":store",
        "//:commit_queue",
        "//:log_checkpoint",
        "//:result",
        "//:table_options",
        "@zlib",
    ],
)

cc_library(
    name = "schedule",
    hdrs = ["demo/schedule.h"],
    deps = [
        "//:snapshot_text",
        "//:transaction_table",
    ],
)

cc_library(
    name = "bank",
    srcs = ["demo/bank.cc"],
    hdrs = ["demo/bank.h"],
    deps = [":store"],
)

cc_library(
    name = "long_readers",
    srcs = ["demo/long_readers.cc"],
    hdrs = ["demo/long_readers.h"],
    deps = [
        ":store",
        "//:diagnosis",
    ],
)

cc_library(
    name = "write_skew",
    srcs = ["demo/write_skew.cc"],
    hdrs = ["demo/write_skew.h"],
    deps = [":store"],
)

cc_library(
    name = "steps",
    srcs = [
        "isolation/step.h",
        "isolation/steps.cc",
    ],
    hdrs = ["isolation/steps.h"],
    deps = [
        ":store",
        "//:predicate_lock_types",
        "@abseil-cpp//absl/strings",
    ],
)

cc_binary(
    name = "isolation",
    srcs = ["isolation/main.cc"],
    deps = [":steps"],
)

cc_binary(
    name = "demo",
    srcs = ["demo/main.cc"],
    args = ["$(rootpath //tests/data:schedule.txt)"],
    data = ["//tests/data:schedule.txt"],
    deps = [
        ":bank",
        ":long_readers",
        ":schedule",
        ":write_skew",
        "//:transaction_table",
    ],
)
