load("@rules_cc//cc:defs.bzl", "cc_library")

# Sets of xids and snapshots, as private values.
cc_library(
    name = "snapshot",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/flat_snapshot.h",
        "//:include/mvcckit/snapshot.h",
        "//:include/mvcckit/snapshot_text.h",
        "//:include/mvcckit/verdict.h",
        "//:include/mvcckit/xid_set.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/commit_path:__pkg__",
        "//include/mvcckit/internal/csn_table:__pkg__",
        "//include/mvcckit/internal/parts:__pkg__",
        "//include/mvcckit/internal/table:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "@abseil-cpp//absl/container:flat_hash_set",
    ],
)
