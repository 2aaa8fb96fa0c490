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
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/hash",
    ],
)
