"""The speed targets, and the comparisons that the overview plot shows."""

import re
from dataclasses import dataclass

from results import Results

SETS = ("postgres", "binary_search", "abseil", "boost")
SNAPSHOTS = ("bitmap", "csn", "plain")
TABLES = ("postgres", "innodb")
EVERY_TABLE = (*TABLES, "wiredtiger", "leanstore")


@dataclass(frozen=True)
class Target:
    """Wherever `parameters` matches, `ours` is `ratio` times as fast as the best of `rivals`.

    The rivals' figures are those at `rivals_at`, if that is given.
    """

    work: str
    parameters: str
    ours: str
    rivals: tuple[str, ...]
    ratio: float = 1
    rivals_at: str = ""


TARGETS = [
    Target("Lookup", "steady/.*", "mvcckit", SETS, 2),
    Target("Lookup", "long/.*", "mvcckit", SETS, 1.25),
    Target("Lookup", ".*/1000", "mvcckit", ("postgres",), 50),
    Target("BuildAndLookup", ".*", "mvcckit", SETS, 1),
    Target("Lookup", ".*", "mvcckit_batch", ("mvcckit",), 1),
    *(Target("MostlyOld", ".*", ours, ("postgres",), 0.9) for ours in SNAPSHOTS),
    *(Target("MostlyOld", "100|99.9", f"{ours}_batch", ("postgres",), 2) for ours in SNAPSHOTS),
    *(Target("MostlyOld", ".*", f"{ours}_batch", (ours,), 1) for ours in SNAPSHOTS),
    Target("Sparse", ".*", "mvcckit", ("simd_scan", "abseil"), 1 / 1.25),
    Target("Churn", "1000/threads:1", "mvcckit", TABLES, 4),
    Target("Churn", "16/threads:1", "mvcckit", TABLES, 1.5),
    Target("Churn", ".*/threads:1", "mvcckit_one_long", ("mvcckit",), 1 / 1.25),
    Target("Unchanged", ".*/threads:2", "mvcckit", ("postgres",), 5),
    Target("Churn", "10000/threads:1", "csn", ("csn",), 1 / 1.5, "16/threads:1"),
    Target("OneReader", "10000", "csn", ("csn",), 1 / 1.5, "16"),
    Target("Churn", "10000/threads:1", "csn", ("postgres",), 50),
    Target("OneReader", "10000", "csn", ("postgres",), 50),
    Target("Commits", ".*/threads:[12]", "mvcckit", ("postgres",), 1),
    Target("Commits", ".*/threads:[12]", "csn", ("postgres",), 1),
    Target("Transactions", ".*/threads:[12]", "mvcckit", ("postgres",), 1),
    Target("Transactions", ".*/threads:[12]", "csn", ("postgres",), 1),
    Target("Transactions", ".*/threads:2", "mvcckit", ("two_counters",), 0.5),
    Target("Unchanged", ".*/threads:1", "csn", ("postgres",), 2),
    Target("Unchanged", ".*/threads:2", "csn", ("postgres",), 2),
    Target("MostlyReads", ".*/threads:[12]", "csn", ("postgres",), 2),
    Target("OldRows", "one_old/.*", "csn", ("bitmap",), 1 / 1.25),
    Target("OldRows", "one_old/.*", "bitmap", ("nothing_old",), 1 / 1.25),
    Target("IdlePoll", ".*/threads:2", "mvcckit", ("shared_lock",), 10),
    Target("Publish", "1", "mvcckit", ("sinval", "boost_spsc"), 10),
    Target("Publish", "64", "mvcckit", ("sinval", "boost_spsc"), 1),
    Target("Drain", ".*", "mvcckit", ("sinval",), 1),
    Target("CoveredRead", "relation", "holder", ("three_lookups",), 10),
    Target("CoveredRead", "relation", "session", ("three_lookups",), 10),
    Target("CoveredRead", "tuple", "holder", ("three_lookups",), 1),
    Target("CoveredRead", "tuple", "session", ("three_lookups",), 1),
    Target("Scan", "tree", "serializable", ("repeatable_read",), 1 / 1.05),
    Target("Transfer", ".*/threads:1", "serializable", ("repeatable_read",), 0.6),
    Target("Transfer", ".*/threads:2", "serializable", ("repeatable_read",), 0.6),
    Target("Certify", "tuples/.*/threads:1", "mvcckit", ("postgres",), 1.5),
    Target("Certify", "ranges/.*/threads:1", "mvcckit", ("postgres",), 1.3),
    Target("Certify", "conflicts/.*/threads:1", "mvcckit", ("postgres",), 1),
    Target("Certify", ".*/[18]/threads:2", "mvcckit", ("postgres",), 2.5),
    Target("BesideOld", ".*", "after_a_million", ("after_10000",), 0.9),
    Target("LongRead", ".*", "after_a_million", ("after_10000",), 0.9),
    Target("LoggedCommit", ".*", "mvcckit", ("mutex_and_condvar",), 1),
    Target("Peers", "unchanged/.*", "mvcckit", ("rocksdb", "wiredtiger"), 10),
    Target("Peers", "changed/1000", "mvcckit", ("wiredtiger",), 10),
    # The same instructions, so equal within the noise.
    Target("Atomic.*", ".*/threads:1", "native", ("std_atomic",), 0.95),
]

OVERVIEW = {
    "lookup, recorded snapshots": Target("Lookup", ".*", "mvcckit", SETS),
    "lookup, old rows": Target("MostlyOld", "100|99.9", "bitmap", ("postgres",)),
    "lookups in batches, old rows": Target("MostlyOld", "100|99.9", "bitmap_batch", ("postgres",)),
    "build a snapshot, then 256 lookups": Target("BuildAndLookup", ".*", "mvcckit", SETS),
    "lookup, sparse xids": Target("Sparse", ".*", "mvcckit", ("simd_scan", "abseil", "boost")),
    "commit, begin and snapshot": Target("Churn", ".*", "mvcckit", EVERY_TABLE),
    "commit, begin and snapshot, CsnTable": Target("Churn", ".*", "csn", EVERY_TABLE),
    "begin and commit": Target("Commits", ".*", "mvcckit", EVERY_TABLE),
    "begin, snapshot and commit": Target("Transactions", ".*", "mvcckit", EVERY_TABLE),
    "unchanged snapshot": Target("Unchanged", ".*", "mvcckit", EVERY_TABLE),
    "ten snapshots to one commit": Target("MostlyReads", ".*", "mvcckit", EVERY_TABLE),
    "idle poll": Target("IdlePoll", ".*", "mvcckit", ("sinval", "reader_lock")),
    "poll, and send one time in 100": Target(
        "PollAndSend", ".*", "mvcckit", ("sinval", "reader_lock")
    ),
    "publish to 80, single producer": Target("Publish", ".*", "mvcckit", ("sinval", "boost_spsc")),
    "publish to 80, any producer": Target("Publish", ".*", "mvcckit_multi_producer", ("sinval",)),
    "drain": Target("Drain", ".*", "mvcckit", ("sinval", "boost_spsc")),
    "serializable read, already locked": Target("CoveredRead", ".*", "session", ("three_lookups",)),
    "serializable transaction": Target("Certify", ".*", "mvcckit", ("postgres",)),
    "whole transactions": Target("Store", ".*", "mvcckit", ("all_theirs",)),
    "snapshot, against RocksDB and WiredTiger": Target(
        "Peers", ".*", "mvcckit", ("rocksdb", "wiredtiger")
    ),
}


def ratios_for(target: Target, results: Results) -> list[tuple[float, str]]:
    """Return each case's ratio and parameters, worst first."""
    ratios = []
    for work in results.works:
        if not re.fullmatch(f"{target.work}, ns", work):
            continue
        rows = results.rows(work)
        for parameters, times in results.rows(work, target.parameters).items():
            theirs = rows.get(target.rivals_at or parameters, {})
            if target.ours in times and set(target.rivals) <= theirs.keys():
                best = min(theirs[rival] for rival in target.rivals)
                ratios.append((best / times[target.ours], parameters))
    return sorted(ratios)
