load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tests:component_test.bzl", "one_unit")

MODELS = glob(["*_model.cc"])

one_unit(
    name = "all_models",
    srcs = MODELS,
)

# Manual, because Relacy is no Bazel module. `tools/dev test models` installs it and runs this.
cc_test(
    name = "models",
    size = "large",
    timeout = "eternal",  # One shard takes five minutes on a core of its own.
    srcs = [
        "all_models.cc",
        "checker.cc",
    ],
    # Relacy switches stacks with longjmp, which a fortified build takes for an error.
    copts = ["-U_FORTIFY_SOURCE"],
    shard_count = 6,
    tags = ["manual"],
    deps = [
        ":models_text",
        "//:misuse",
    ],
)

cc_library(
    name = "models_text",
    hdrs = glob(["*.h"]),
    textual_hdrs = MODELS,
    deps = [
        "//:catalog_cache",
        "//:census",
        "//:commit_log",
        "//:commit_queue",
        "//:csn_table",
        "//:diagnosis",
        "//:follower",
        "//:horizon",
        "//:invalidation_ring",
        "//:lock",
        "//:misuse",
        "//:predicate_locks",
        "//:shared_memory",
        "//:snapshot_cache",
        "//:snapshot_import",
        "//:ssi",
        "//:subscriber_registry",
        "//:transaction_table",
        "//:waiters",
        "//:xid_set",
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/c_api",
        "//include/mvcckit/internal/commit_path",
        "//include/mvcckit/internal/csn_table",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/parts",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/snapshot",
        "//include/mvcckit/internal/table",
        "//include/mvcckit/internal/transaction",
    ],
)
