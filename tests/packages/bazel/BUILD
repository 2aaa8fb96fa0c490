load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "quick_start",
    srcs = ["quick_start.cc"],
    deps = ["@mvcckit//:transaction_table"],
)

cc_binary(
    name = "umbrella",
    srcs = ["umbrella.cc"],
    deps = ["@mvcckit"],
)

cc_binary(
    name = "quick_start_c",
    srcs = ["quick_start.c"],
    deps = ["@mvcckit//:c_api"],
)
