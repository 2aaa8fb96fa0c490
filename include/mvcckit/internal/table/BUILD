load("@rules_cc//cc:defs.bzl", "cc_library")

# TableCore, its readers, and TransactionTable.
cc_library(
    name = "table",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/background.h",
        "//:include/mvcckit/begin_result.h",
        "//:include/mvcckit/diagnosis.h",
        "//:include/mvcckit/expirable_reader.h",
        "//:include/mvcckit/lsn.h",
        "//:include/mvcckit/read_pin.h",
        "//:include/mvcckit/table.h",
        "//:include/mvcckit/table_options.h",
        "//:include/mvcckit/table_reader.h",
        "//:include/mvcckit/transaction_table.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/c_api:__pkg__",
        "//include/mvcckit/internal/csn_table:__pkg__",
        "//include/mvcckit/internal/parts:__pkg__",
        "//include/mvcckit/internal/transaction:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/commit_path",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/snapshot",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)
