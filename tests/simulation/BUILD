load("@rules_cc//cc:defs.bzl", "cc_binary")

# Manual, because it switches stacks behind the sanitizers' backs, and replaces a part of the C
# library. `tools/dev simulate` runs it.
cc_binary(
    name = "simulate",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    # abseil seeds its hashes with an address, which must be the same in every run.
    linkopts = ["-no-pie"],
    tags = ["manual"],
    deps = [
        "//:catalog_cache",
        "//:census",
        "//:commit_log",
        "//:commit_queue",
        "//:csn_table",
        "//:diagnosis",
        "//:follower",
        "//:invalidation_ring",
        "//:log_checkpoint",
        "//:lsn",
        "//:misuse",
        "//:predicate_lock_types",
        "//:scoped_transaction",
        "//:snapshot_import",
        "//:snapshot_text",
        "//:ssi",
        "//:table_options",
        "//:transaction_table",
        "//include/mvcckit/internal/base",
        "//tests:history",
        "//tests:seeded_run",
    ],
)
