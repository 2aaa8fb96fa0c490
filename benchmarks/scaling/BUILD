load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//benchmarks:__pkg__"])

exports_files(["page.cc"])

cc_library(
    name = "scaling",
    srcs = [
        "measure.cc",
        "real_loads.cc",
    ],
    hdrs = glob(["*.h"]),
    deps = [
        "//:commit_queue",
        "//:csn_table",
        "//:ssi",
        "//:transaction_table",
        "//benchmarks:basics",
        "//benchmarks:hardware",
        "//benchmarks:tables",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_binary(
    name = "model",
    srcs = [
        "model.cc",
        "modelled_loads.cc",
    ],
    deps = [
        ":scaling",
        "//benchmarks:basics",
        "//benchmarks:hardware",
        "//benchmarks/machine",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_test(
    name = "scaling_test",
    size = "small",
    srcs = ["scaling_test.cc"],
    deps = [
        ":scaling",
        "//benchmarks:hardware",
        "@googletest//:gtest_main",
    ],
)
