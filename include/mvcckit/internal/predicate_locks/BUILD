load("@rules_cc//cc:defs.bzl", "cc_library")

# Read locks that block nobody.
cc_library(
    name = "predicate_locks",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/predicate_lock_types.h",
        "//:include/mvcckit/predicate_locks.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/ssi:__pkg__",
        "//include/mvcckit/internal/transaction:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/shared_memory",
        "@abseil-cpp//absl/hash",
    ],
)
