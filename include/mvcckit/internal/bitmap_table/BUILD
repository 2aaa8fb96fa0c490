load("@rules_cc//cc:defs.bzl", "cc_library")

# TransactionTable, whose snapshots are bitmaps.
cc_library(
    name = "bitmap_table",
    hdrs = glob(["*.h"]) + ["//:include/mvcckit/transaction_table.h"],
    strip_include_prefix = "/include",
    visibility = ["//:insiders"],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/snapshot",
        "//include/mvcckit/internal/table",
    ],
)
