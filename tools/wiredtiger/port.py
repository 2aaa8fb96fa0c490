"""Edits a copy of WiredTiger 3.2.1, so that its transactions run on examples/wiredtiger.

Each edit names a function, a struct or a macro. It fails unless it finds its place exactly once.

usage: port.py SRC_FOLDER
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Definition:
    """One function, struct or macro, which `pattern` matches from its name to its end."""

    path: Path
    name: str
    pattern: str

    def replace(self, old: str, new: str) -> None:
        """`old` is a regular expression, in which a dot matches a line break too."""
        text = self.path.read_text()
        found = re.search(self.pattern, text, re.DOTALL | re.MULTILINE)
        edited, count = re.subn(old, new, found[0] if found else "", flags=re.DOTALL)
        if not found or count != 1:
            raise LookupError(f"{self.path.name}: {self.name} has {count} matches of '{old}'")
        self.path.write_text(text[: found.start()] + edited + text[found.end() :])

    def becomes(self, statement: str) -> None:
        self.replace(r"\n\{\n.*", f"\n{{\n    {statement}\n}}")

    def ends_with(self, code: str) -> None:
        self.replace(r"\n\}$", f"\n    {code}\n}}")


@dataclass(frozen=True)
class File:
    path: Path

    def function(self, name: str) -> Definition:
        return Definition(self.path, name, rf"^{name}\(.*?^\}}")

    def struct(self, name: str) -> Definition:
        return Definition(self.path, name, rf"^struct {name} \{{.*?^\}}")

    def macro(self, name: str) -> Definition:
        return Definition(self.path, name, rf"^#define {name}\(.*?[^\\]$")

    def whole(self) -> Definition:
        return Definition(self.path, "the file", r".*")

    def remove(self, function: str) -> None:
        self.whole().replace(rf"\nstatic [\w ]+\n{function}\(.*?\n\}}\n", "")


def change_types(source: Path) -> None:
    everything = File(source / "include/wt_internal.h").whole()
    everything.replace(r'(?=#include "txn\.h")', '#include "mvcckit/c_api.h"\n')
    everything.replace(
        r'(?=#include "cache\.i")', '#include "examples/wiredtiger/transactions.h"\n'
    )

    types = File(source / "include/txn.h")
    list_of_ids = r"uint64_t \*snapshot;\s+\w+ snapshot_count;"
    types.struct("__wt_txn").replace(
        list_of_ids,
        "mvcckit_reader *reader; mvcckit_snapshot *snapshot; mvcckit_read_pin *read_pin; "
        "bool holds_read_pin, is_checkpoint;",
    )
    types.struct("__wt_named_snapshot").replace(
        list_of_ids, "mvcckit_snapshot *snapshot; char *text;"
    )
    types.struct("__wt_txn_global").replace(
        r"volatile \w+ current;",
        "void *memory; mvcckit_table *table; mvcckit_reader *keeper, *checkpointer;",
    )
    types.macro("WT_WITH_TXN_ISOLATION").replace(r"(?=\} while)", "kit_release_read_pin(s); ")


def change_transactions(source: Path) -> None:
    inline = File(source / "include/txn.i").function
    inline("__wt_txn_id_alloc").becomes("return kit_begin(session, publish);")
    inline("__txn_visible_id").replace(
        r"if \(txn->snapshot_count.*!found\);",
        "return mvcckit_snapshot_had_finished(txn->snapshot, id);",
    )
    inline("__wt_txn_cursor_op").replace(
        r"(?<=UNCOMMITTED\) \{).*(?=\} else)", " kit_read_uncommitted(session); "
    )
    inline("__wt_txn_am_oldest").replace(
        r"WT_ORDERED_READ.*true\);", "return kit_is_oldest(session);"
    )

    file = File(source / "txn/txn.c")
    for name in ("sort_snapshot", "oldest_scan"):
        file.remove(f"__txn_{name}")
    for name in ("_partition", "_impl", ""):
        file.remove(f"__snapsort{name}")
    file.function("__txn_remove_from_global_table").becomes("kit_finish(session);")
    file.function("__wt_txn_get_snapshot").becomes("kit_take_snapshot(session);")
    file.function("__wt_txn_update_oldest").becomes("return kit_advance(session, flags);")
    file.function("__wt_txn_release_snapshot").ends_with(
        "kit_release_snapshot(txn); kit_release_read_pin(session);"
    )
    file.function("__wt_txn_commit").replace(r"if \(!readonly\)\s+[^;]*WT_GEN_COMMIT\)\);", "")
    file.function("__wt_txn_init").replace(
        r"__wt_calloc_def[^;]*;", "kit_open_session(session, txn));"
    )
    file.function("__wt_txn_destroy").replace(
        r"__wt_free[^;]*;", "kit_close_session(&session->txn);"
    )
    start = file.function("__wt_txn_global_init")
    start.replace(r"txn_global->current = ", "")
    start.replace(r"return \(0\);", "return kit_open_table(session);")
    file.function("__wt_txn_global_destroy").ends_with("kit_close_table(session);")
    file.function("__wt_verbose_dump_txn_one").replace(
        r"txn->snapshot_count", "kit_count_running(txn)"
    )

    # Each operation asks this, and a snapshot's xmax usually answers without a call.
    File(source / "include/cache.i").function("__wt_cache_eviction_check").replace(
        r"(txn_global->current != )(txn_global->oldest_id)", r"(session->txn.snap_max > \2 || \1\2)"
    )
    for path in source.glob("*/*.[ci]"):
        counter = r"(S2C\(session\)->)?txn_global(->|\.)current\b"
        path.write_text(re.sub(counter, "kit_next_id(session)", path.read_text()))


def change_checkpoints(source: Path) -> None:
    # Its first snapshot is an ordinary one, which holds everything until the engine has its bound.
    prepare = File(source / "txn/txn_ckpt.c").function("__checkpoint_prepare")
    prepare.replace(r"(?=WT_RET\(__wt_txn_id_check)", "txn->is_checkpoint = true; ")
    prepare.replace(r"(__wt_writeunlock[^;]*;)", r"\1 kit_take_snapshot(session);")
    release = File(source / "txn/txn.c").function("__wt_txn_release")
    release.replace(r"(?=txn->id = txn_global->checkpoint_state)", "kit_finish(session); ")
    release.ends_with("txn->is_checkpoint = false;")

    log = File(source / "txn/txn_log.c").function("__wt_txn_checkpoint_log")
    log.replace(
        r"for \([^\n]*snapshot_count[^\n]*\n[^;]*;", "WT_ERR(kit_pack_running(session, p, end));"
    )
    log.replace(r"txn->snapshot_count", "kit_count_running(txn)")


def change_named_snapshots(source: Path) -> None:
    named = File(source / "txn/txn_nsnap.c").function
    named("__nsnap_destroy").replace(
        r"__wt_free[^;]*snapshot\);", "kit_drop_named(session, nsnap);"
    )
    named("__wt_txn_named_snapshot_begin").replace(
        r"nsnap->snap_min.*snapshot_count;", "WT_ERR(kit_name_snapshot(session, nsnap));"
    )
    get = named("__wt_txn_named_snapshot_get")
    get.replace(
        r"__wt_readlock\([^;]*->rwlock.*memcpy\([^;]*;",
        "if ((error = kit_use_named(session, nsnap)) != 0) break;",
    )
    get.replace(r"\n\{", "\n{\n    int error = 0;")
    get.replace(r"(?=if \(nsnap == NULL\))", "WT_RET(error); ")


if __name__ == "__main__":
    for change in (change_types, change_transactions, change_checkpoints, change_named_snapshots):
        change(Path(sys.argv[1]))
