load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "mvcckit",
    hdrs = ["include/mvcckit/mvcckit.h"],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":commit_log",
        ":conflict",
        ":csn_table",
        ":diagnosis",
        ":horizon",
        ":invalidation_ring",
        ":lock",
        ":misuse",
        ":owner",
        ":pin",
        ":predicate_lock_types",
        ":predicate_locks",
        ":result",
        ":robust_lock",
        ":shared_memory",
        ":snapshot",
        ":snapshot_cache",
        ":snapshot_import",
        ":snapshot_text",
        ":ssi",
        ":subscriber_registry",
        ":table",
        ":transaction_table",
        ":version",
        ":waiters",
        ":xid",
        ":xid_set",
    ],
)

cc_library(
    name = "version",
    hdrs = ["include/mvcckit/version.h"],
    strip_include_prefix = "include",
)

cc_library(
    name = "misuse",
    hdrs = [
        "include/mvcckit/internal/base/explained.h",
        "include/mvcckit/internal/base/padding.h",
        "include/mvcckit/misuse.h",
    ],
    strip_include_prefix = "include",
)

cc_library(
    name = "result",
    hdrs = ["include/mvcckit/result.h"],
    strip_include_prefix = "include",
    deps = [":misuse"],
)

cc_library(
    name = "lock",
    hdrs = [
        "include/mvcckit/internal/base/futex.h",
        "include/mvcckit/internal/base/spin_lock.h",
        "include/mvcckit/lock.h",
    ],
    linkopts = ["-pthread"],
    strip_include_prefix = "include",
    deps = [":misuse"],
)

cc_library(
    name = "robust_lock",
    hdrs = ["include/mvcckit/robust_lock.h"],
    strip_include_prefix = "include",
    deps = [
        ":lock",
        ":misuse",
    ],
)

cc_library(
    name = "atomic_u64",
    hdrs = [
        "include/mvcckit/atomic_u64.h",
        "include/mvcckit/internal/base/locked_cell.h",
        "include/mvcckit/internal/base/x86_cells.h",
    ],
    strip_include_prefix = "include",
    deps = [":lock"],
)

cc_library(
    name = "shared_memory",
    hdrs = [
        "include/mvcckit/internal/shared_memory/layout.h",
        "include/mvcckit/internal/shared_memory/region.h",
        "include/mvcckit/internal/shared_memory/region_header.h",
        "include/mvcckit/internal/shared_memory/sharing.h",
        "include/mvcckit/shared_memory.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":lock",
        ":result",
    ],
)

cc_library(
    name = "owner",
    hdrs = [
        "include/mvcckit/internal/shared_memory/owned_slots.h",
        "include/mvcckit/owner.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":misuse",
        ":shared_memory",
    ],
)

cc_library(
    name = "waiters",
    hdrs = [
        "include/mvcckit/internal/base/signal.h",
        "include/mvcckit/waiters.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":lock",
        ":shared_memory",
    ],
)

cc_library(
    name = "invalidation_ring",
    hdrs = [
        "include/mvcckit/internal/ring/message_slot.h",
        "include/mvcckit/internal/ring/ring_layout.h",
        "include/mvcckit/invalidation_ring.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":lock",
        ":result",
        ":shared_memory",
    ],
)

cc_library(
    name = "subscriber_registry",
    hdrs = ["include/mvcckit/subscriber_registry.h"],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":invalidation_ring",
        ":lock",
        ":misuse",
        ":owner",
        ":shared_memory",
        ":waiters",
    ],
)

cc_library(
    name = "xid",
    hdrs = ["include/mvcckit/xid.h"],
    strip_include_prefix = "include",
    deps = [":misuse"],
)

cc_library(
    name = "xid_set",
    hdrs = [
        "include/mvcckit/internal/snapshot/lazy.h",
        "include/mvcckit/internal/snapshot/xid_bitmap.h",
        "include/mvcckit/internal/snapshot/xid_scan.h",
        "include/mvcckit/xid_set.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":misuse",
        ":xid",
        "@abseil-cpp//absl/container:flat_hash_set",
    ],
)

cc_library(
    name = "snapshot",
    hdrs = ["include/mvcckit/snapshot.h"],
    strip_include_prefix = "include",
    deps = [
        ":misuse",
        ":xid",
        ":xid_set",
    ],
)

cc_library(
    name = "snapshot_text",
    hdrs = [
        "include/mvcckit/internal/snapshot/parser.h",
        "include/mvcckit/snapshot_text.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":result",
        ":snapshot",
        ":xid",
    ],
)

cc_library(
    name = "commit_log",
    hdrs = ["include/mvcckit/commit_log.h"],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":misuse",
        ":shared_memory",
    ],
)

cc_library(
    name = "pin",
    hdrs = [
        "include/mvcckit/internal/horizon/pin_word.h",
        "include/mvcckit/pin.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":misuse",
        ":owner",
    ],
)

cc_library(
    name = "horizon",
    hdrs = [
        "include/mvcckit/horizon.h",
        "include/mvcckit/internal/horizon/pins.h",
        "include/mvcckit/standing_pin.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":lock",
        ":misuse",
        ":owner",
        ":pin",
        ":result",
        ":shared_memory",
    ],
)

cc_library(
    name = "snapshot_cache",
    hdrs = [
        "include/mvcckit/internal/horizon/held_snapshots.h",
        "include/mvcckit/snapshot_cache.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":horizon",
        ":misuse",
    ],
)

cc_library(
    name = "table",
    hdrs = [
        "include/mvcckit/internal/table/old_list.h",
        "include/mvcckit/internal/table/table_start.h",
        "include/mvcckit/table.h",
        "include/mvcckit/table_options.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":horizon",
        ":lock",
        ":misuse",
        ":owner",
        ":pin",
        ":result",
        ":shared_memory",
    ],
)

cc_library(
    name = "diagnosis",
    hdrs = ["include/mvcckit/diagnosis.h"],
    strip_include_prefix = "include",
    deps = [
        ":owner",
        ":pin",
        ":table",
    ],
)

cc_library(
    name = "snapshot_import",
    hdrs = ["include/mvcckit/snapshot_import.h"],
    strip_include_prefix = "include",
    deps = [
        ":horizon",
        ":misuse",
        ":result",
        ":snapshot",
        ":snapshot_cache",
        ":snapshot_text",
        ":table",
    ],
)

cc_library(
    name = "transaction_table",
    hdrs = [
        "include/mvcckit/internal/bitmap_table/finished_xids.h",
        "include/mvcckit/internal/bitmap_table/snapshot_builder.h",
        "include/mvcckit/transaction_table.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":horizon",
        ":lock",
        ":snapshot",
        ":snapshot_cache",
        ":table",
        ":xid_set",
    ],
)

cc_library(
    name = "csn_table",
    hdrs = [
        "include/mvcckit/csn_snapshot.h",
        "include/mvcckit/csn_table.h",
        "include/mvcckit/internal/csn_table/csn_commits.h",
        "include/mvcckit/internal/csn_table/csn_log.h",
        "include/mvcckit/internal/csn_table/csn_slot.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":horizon",
        ":lock",
        ":misuse",
        ":snapshot_cache",
        ":table",
        ":xid_set",
    ],
)

cc_library(
    name = "predicate_lock_types",
    hdrs = ["include/mvcckit/predicate_lock_types.h"],
    strip_include_prefix = "include",
    deps = [
        ":misuse",
        "@abseil-cpp//absl/hash",
    ],
)

cc_library(
    name = "predicate_locks",
    hdrs = [
        "include/mvcckit/internal/predicate_locks/held_locks.h",
        "include/mvcckit/internal/predicate_locks/lock_index.h",
        "include/mvcckit/internal/predicate_locks/lock_partition.h",
        "include/mvcckit/internal/predicate_locks/lock_table.h",
        "include/mvcckit/internal/predicate_locks/partitions.h",
        "include/mvcckit/internal/predicate_locks/scan_cursor.h",
        "include/mvcckit/internal/predicate_locks/small_first.h",
        "include/mvcckit/predicate_locks.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":lock",
        ":misuse",
        ":predicate_lock_types",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/container:node_hash_map",
    ],
)

cc_library(
    name = "conflict",
    hdrs = ["include/mvcckit/conflict.h"],
    strip_include_prefix = "include",
    deps = [":predicate_lock_types"],
)

cc_library(
    name = "ssi",
    hdrs = [
        "include/mvcckit/internal/ssi/serial_clock.h",
        "include/mvcckit/internal/ssi/serial_order.h",
        "include/mvcckit/internal/ssi/ssi_session.h",
        "include/mvcckit/internal/ssi/writer_partition.h",
        "include/mvcckit/ssi.h",
    ],
    strip_include_prefix = "include",
    deps = [
        ":atomic_u64",
        ":conflict",
        ":lock",
        ":misuse",
        ":predicate_lock_types",
        ":predicate_locks",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
)
