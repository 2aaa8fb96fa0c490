load("@rules_cc//cc:defs.bzl", "cc_library")

# One transaction on a table, with or without SSI.
cc_library(
    name = "transaction",
    hdrs = [
        "//:include/mvcckit/scoped_transaction.h",
        "//:include/mvcckit/transaction_reads.h",
    ],
    strip_include_prefix = "/include",
    visibility = ["//:insiders"],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/parts",
        "//include/mvcckit/internal/predicate_locks",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/ssi",
        "//include/mvcckit/internal/table",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)
