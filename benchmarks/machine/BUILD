load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = [
        "host.h",
        "machine.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//benchmarks:basics",
        "//include/mvcckit/internal/base",
    ],
)
