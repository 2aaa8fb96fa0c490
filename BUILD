# The labels that users depend on: one for each public header, and `mvcckit` for all C++ ones. The
# code is built in rooms, under include/mvcckit/internal; see docs/design/architecture.md.

load("@rules_cc//cc:defs.bzl", "cc_library")

ROOM_OF = {
    "atomic_u64": "base",
    "background": "table",
    "begin_result": "table",
    "catalog_cache": "transaction",
    "census": "parts",
    "commit_log": "parts",
    "commit_queue": "parts",
    "conflict": "ssi",
    "connection": "transaction",
    "csn_snapshot": "csn_table",
    "csn_table": "csn_table",
    "diagnosis": "table",
    "expirable_reader": "table",
    "flat_snapshot": "snapshot",
    "follower": "parts",
    "horizon": "horizon",
    "invalidation_ring": "ring",
    "lock": "base",
    "log_checkpoint": "parts",
    "lsn": "table",
    "misuse": "base",
    "owner": "shared_memory",
    "pin": "horizon",
    "pinned_snapshot": "horizon",
    "predicate_lock_types": "predicate_locks",
    "predicate_locks": "predicate_locks",
    "read_pin": "table",
    "reader_id": "horizon",
    "result": "base",
    "scoped_transaction": "transaction",
    "shared_memory": "shared_memory",
    "snapshot": "snapshot",
    "snapshot_cache": "horizon",
    "snapshot_import": "parts",
    "snapshot_text": "snapshot",
    "ssi": "ssi",
    "ssi_reads": "ssi",
    "standing_pin": "horizon",
    "subscriber_registry": "ring",
    "table": "table",
    "table_options": "table",
    "table_reader": "table",
    "transaction_manager": "transaction",
    "transaction_reads": "transaction",
    "transaction_table": "table",
    "transaction_types": "transaction",
    "transaction_writes": "transaction",
    "verdict": "snapshot",
    "version": "base",
    "waiters": "shared_memory",
    "xid": "base",
    "xid_set": "snapshot",
}

# Headers that come with another header's label too.
COMPANIONS = {
    "csn_table": ["csn_snapshot"],
    "horizon": ["standing_pin"],
    "scoped_transaction": [
        "transaction_manager",
        "transaction_types",
    ],
    "table": ["table_options"],
}

[
    cc_library(
        name = name,
        hdrs = ["include/mvcckit/%s.h" % header for header in [name] + COMPANIONS.get(name, [])],
        strip_include_prefix = "include",
        visibility = ["//visibility:public"],
        deps = ["//include/mvcckit/internal/" + room],
    )
    for name, room in ROOM_OF.items()
]

C_HEADERS = glob(["include/mvcckit/c_*.h"])

# The C interface. Its two labels are the only ones with something to compile.
cc_library(
    name = "c_api",
    srcs = ["src/c_api.cc"],
    hdrs = [header for header in C_HEADERS if "ssi" not in header],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":census",
        ":csn_table",
        ":diagnosis",
        ":flat_snapshot",
        ":shared_memory",
        ":subscriber_registry",
        ":transaction_table",
        "//include/mvcckit/internal/c_api",
        "//include/mvcckit/internal/parts",
    ],
)

cc_library(
    name = "c_ssi",
    srcs = ["src/c_ssi.cc"],
    hdrs = ["include/mvcckit/c_ssi.h"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":c_api",
        ":shared_memory",
        ":ssi",
        "//include/mvcckit/internal/c_api",
    ],
)

cc_library(
    name = "mvcckit",
    hdrs = glob(
        ["include/mvcckit/*.h"],
        exclude = C_HEADERS,
    ),
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = ROOM_OF.keys(),
)

exports_files(
    glob(["include/mvcckit/*.h"]),
    visibility = ["//include/mvcckit/internal:__subpackages__"],
)

# Who may depend on a room, besides the rooms above it. The examples may not.
package_group(
    name = "insiders",
    packages = [
        "//",
        "//benchmarks/...",
        "//tests/...",
    ],
)
