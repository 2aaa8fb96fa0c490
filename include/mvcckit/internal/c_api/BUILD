load("@rules_cc//cc:defs.bzl", "cc_library")

# The C interface's header, and the parts that only src/c_api.cc needs.
cc_library(
    name = "c_api",
    hdrs = glob(["*.h"]) + ["//:include/mvcckit/c_api.h"],
    strip_include_prefix = "/include",
    visibility = ["//:insiders"],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/ring",
        "//include/mvcckit/internal/shared_memory",
    ],
)
