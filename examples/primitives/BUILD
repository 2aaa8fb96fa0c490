load("@rules_cc//cc:defs.bzl", "cc_test")

# Each example uses the primitive of its own name, and these companions.
PRIMITIVES = {
    "atomic_u64": [],
    "invalidation_ring": [],
    "snapshot_cache": [
        "//:horizon",
        "//:snapshot",
    ],
    "xid_set": [],
}

[
    cc_test(
        name = name,
        size = "small",
        srcs = [name + ".cc"],
        deps = companions + [
            "//:" + name,
            "//examples/tutorial:check",
        ],
    )
    for name, companions in PRIMITIVES.items()
]
