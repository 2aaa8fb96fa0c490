load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "check",
    hdrs = ["check.h"],
    visibility = [
        "//examples/primitives:__pkg__",
        "//examples/recipes:__pkg__",
    ],
)

cc_library(
    name = "store",
    hdrs = ["store.h"],
    deps = [
        ":check",
        "//:scoped_transaction",
        "//:ssi",
        "//:transaction_table",
    ],
)

[
    cc_test(
        name = name,
        size = "small",
        srcs = [name + ".cc"],
        deps = deps + [
            ":check",
            ":store",
        ],
    )
    for name, deps in {
        "step1_snapshots": [],
        "step2_conflicts": [],
        "step3_clean_up": [],
        "step4_catalog": ["//:catalog_cache"],
        "step5_serializable": [],
    }.items()
]
