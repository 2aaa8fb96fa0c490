load("@rules_cc//cc:defs.bzl", "cc_library")

# The manager that joins a table and its parts, and its connections and transactions.
cc_library(
    name = "transaction",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/catalog_cache.h",
        "//:include/mvcckit/connection.h",
        "//:include/mvcckit/scoped_transaction.h",
        "//:include/mvcckit/transaction_manager.h",
        "//:include/mvcckit/transaction_reads.h",
        "//:include/mvcckit/transaction_types.h",
        "//:include/mvcckit/transaction_writes.h",
    ],
    strip_include_prefix = "/include",
    visibility = ["//:insiders"],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/parts",
        "//include/mvcckit/internal/predicate_locks",
        "//include/mvcckit/internal/ring",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/table",
    ],
)
