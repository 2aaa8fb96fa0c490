load("@rules_cc//cc:defs.bzl", "cc_library")

# The parts on a table. They see it only through its TableCore.
cc_library(
    name = "parts",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/census.h",
        "//:include/mvcckit/commit_log.h",
        "//:include/mvcckit/commit_queue.h",
        "//:include/mvcckit/follower.h",
        "//:include/mvcckit/log_checkpoint.h",
        "//:include/mvcckit/snapshot_import.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/c_api:__pkg__",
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
