load("@rules_cc//cc:defs.bzl", "cc_library")

# Serializable snapshot isolation.
cc_library(
    name = "ssi",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/conflict.h",
        "//:include/mvcckit/ssi.h",
        "//:include/mvcckit/ssi_reads.h",
    ],
    strip_include_prefix = "/include",
    visibility = ["//:insiders"],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/predicate_locks",
        "//include/mvcckit/internal/shared_memory",
    ],
)
