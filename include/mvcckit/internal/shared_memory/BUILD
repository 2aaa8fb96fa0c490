load("@rules_cc//cc:defs.bzl", "cc_library")

# Memory that processes share, and the small parts that need nothing more.
cc_library(
    name = "shared_memory",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/owner.h",
        "//:include/mvcckit/shared_memory.h",
        "//:include/mvcckit/waiters.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/c_api:__pkg__",
        "//include/mvcckit/internal/commit_path:__pkg__",
        "//include/mvcckit/internal/csn_table:__pkg__",
        "//include/mvcckit/internal/horizon:__pkg__",
        "//include/mvcckit/internal/parts:__pkg__",
        "//include/mvcckit/internal/predicate_locks:__pkg__",
        "//include/mvcckit/internal/ring:__pkg__",
        "//include/mvcckit/internal/ssi:__pkg__",
        "//include/mvcckit/internal/table:__pkg__",
        "//include/mvcckit/internal/transaction:__pkg__",
    ],
    deps = ["//include/mvcckit/internal/base"],
)
