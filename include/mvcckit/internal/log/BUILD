load("@rules_cc//cc:defs.bzl", "cc_library")

# What ties a table to the engine's log: commits in log order, and replicas.
cc_library(
    name = "log",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/commit_queue.h",
        "//:include/mvcckit/follower.h",
        "//:include/mvcckit/log_checkpoint.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/transaction:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/snapshot",
        "//include/mvcckit/internal/table",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)
