load("@rules_cc//cc:defs.bzl", "cc_library")

# Pins, the horizon that they hold back, and the snapshot cache.
cc_library(
    name = "horizon",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/horizon.h",
        "//:include/mvcckit/pin.h",
        "//:include/mvcckit/pinned_snapshot.h",
        "//:include/mvcckit/reader_id.h",
        "//:include/mvcckit/snapshot_cache.h",
        "//:include/mvcckit/standing_pin.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/c_api:__pkg__",
        "//include/mvcckit/internal/csn_table:__pkg__",
        "//include/mvcckit/internal/parts:__pkg__",
        "//include/mvcckit/internal/table:__pkg__",
        "//include/mvcckit/internal/transaction:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/shared_memory",
    ],
)
