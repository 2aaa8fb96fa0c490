load("@rules_cc//cc:defs.bzl", "cc_library")

# How xids begin and finish. Only the tables use it.
cc_library(
    name = "commit_path",
    hdrs = glob(["*.h"]),
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/csn_table:__pkg__",
        "//include/mvcckit/internal/table:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/snapshot",
    ],
)
