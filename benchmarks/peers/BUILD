load("@rules_cc//cc:defs.bzl", "cc_binary")

# Manual, because they need the system's RocksDB or WiredTiger. `tools/dev peers` installs both.
[
    cc_binary(
        name = name,
        srcs = [
            "main.cc",
            "ours.cc",
            "peers.h",
        ] + [peer + ".cc" for peer in peers],
        linkopts = ["-l" + peer for peer in peers],
        tags = ["manual"],
        deps = [
            "//:csn_table",
            "//:transaction_table",
            "//benchmarks:harness",
        ],
    )
    for name, peers in {
        "peers": [
            "rocksdb",
            "wiredtiger",
        ],
        "rocksdb": ["rocksdb"],
        "wiredtiger": ["wiredtiger"],
    }.items()
]
