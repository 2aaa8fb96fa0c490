load("@rules_cc//cc:defs.bzl", "cc_test")

RECIPES = {
    "background": [
        "//:transaction_table",
    ],
    "column_scan": [
        "//:transaction_table",
    ],
    "garbage_collection": [
        "//:census",
        "//:scoped_transaction",
        "//:transaction_table",
    ],
    "parallel_scan": [
        "//:snapshot_import",
        "//:transaction_table",
    ],
    "replica": [
        "//:commit_queue",
        "//:log_checkpoint",
        "//:scoped_transaction",
        "//:transaction_table",
    ],
    "restart": [
        "//:scoped_transaction",
        "//:ssi",
        "//:transaction_table",
    ],
    "row_locks": [
        "//:scoped_transaction",
        "//:transaction_table",
    ],
    "statements": [
        "//:scoped_transaction",
        "//:transaction_table",
    ],
    "xid_search": [
        "//:snapshot",
    ],
}

[
    cc_test(
        name = name,
        size = "small",
        srcs = [name + ".cc"],
        deps = deps + ["//examples/tutorial:check"],
    )
    for name, deps in RECIPES.items()
]
