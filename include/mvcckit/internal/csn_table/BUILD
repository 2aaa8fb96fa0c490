load("@rules_cc//cc:defs.bzl", "cc_library")

# CsnTable, whose snapshots are commit sequence numbers.
cc_library(
    name = "csn_table",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/csn_snapshot.h",
        "//:include/mvcckit/csn_table.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/c_api:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/commit_path",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/snapshot",
        "//include/mvcckit/internal/table",
    ],
)
