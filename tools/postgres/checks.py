"""Checks that our servers are right: PostgreSQL's own suites, and a stress of the verifying one."""

import difflib
import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from engine_trial import Failure
from permutations import check_the_judge, judge
from server import Server, hand_over, tail
from standby import catch_up, following

CLIENTS = 8
FIRST_XID = 2**32 - 2**15  # It starts a page of pg_xact, so that file need not exist.
# The regression tests that may differ, each with the reason and its only lines that may.
MAY_DIFFER = {
    "tidscan": (
        "it reads PostgreSQL's own lock table",
        r"[-+]( locktype .*|-+\+-+| tuple +\| SIReadLock|\(\d rows?\))",
    ),
    "prepared_xacts": (
        "its write skew is refused at the prepare, and not at the write",
        r"[-+](PREPARE TRANSACTION 'regress_foo5';|DETAIL:  Reason code: .*)",
    ),
}

BANK = """
CREATE TABLE accounts AS SELECT id, 0 AS balance FROM generate_series(0, 99) id;
CREATE INDEX ON accounts (id);
CREATE PROCEDURE move(a int, b int) LANGUAGE sql AS $$
  UPDATE accounts SET balance = balance - 1 WHERE id = a;
  UPDATE accounts SET balance = balance + 1 WHERE id = b $$;
CREATE PROCEDURE move_in_savepoints(a int, b int, count int) LANGUAGE plpgsql AS $$
BEGIN
  FOR i IN 1..count LOOP
    BEGIN
      CALL move(a, b);
      IF i % 7 = 0 THEN RAISE division_by_zero; END IF;
    EXCEPTION WHEN division_by_zero THEN
    END;
  END LOOP;
END $$;
"""

PICK = "\\set a random(0, 49)\n\\set b random(50, 99)\n"  # In order, so that none deadlocks.
AUDIT = "SELECT 1 / (sum(balance) = 0 AND count(*) = 100)::int FROM accounts;\n"

# Each script with its weight. A backend lists 64 subxids before it overflows.
SCRIPTS = {
    "transfer": (10, PICK + "CALL move(:a, :b);"),
    "savepoints": (
        2,
        PICK + "\\set n random(1, 100)\nBEGIN;\nCALL move_in_savepoints(:a, :b, :n);\n"
        "\\sleep 1 ms\nCOMMIT;",
    ),
    "prepared": (
        2,
        PICK + "BEGIN;\nCALL move_in_savepoints(:a, :b, 3);\nPREPARE TRANSACTION ':client_id';\n"
        "COMMIT PREPARED ':client_id';",
    ),
    "audit": (10, AUDIT + "SELECT FROM accounts WHERE id = 0;\n" * 5),
    "long_audit": (2, f"BEGIN ISOLATION LEVEL REPEATABLE READ;\n{AUDIT}\\sleep 2 ms\n{AUDIT}END;"),
    "vacuum": (1, "VACUUM (SKIP_LOCKED) accounts;"),
}


def run_suite(server: Server, folder: Path, program: str, *tests: str) -> tuple[int, list[str]]:
    """Return how many tests have run, and those whose output is not the expected one."""
    hand_over(folder)
    places = [f"--{place}={folder}" for place in ("inputdir", "outputdir", "dlpath")]
    log = folder / "suite.log"
    status = server.start(log, folder / program, f"--bindir={server.folder}/bin", *places, *tests)
    if status.wait() > 1 or not (total := re.search(r"(?m)^1\.\.(\d+)", log.read_text())):
        raise Failure(f"{program} has failed:\n{tail(log)}\n{tail(server.log)}")
    return int(total[1]), re.findall(r"(?m)^not ok +\d+ +[-+] (\S+)", log.read_text())


def run_regression_suite(server: Server, folder: Path) -> None:
    total, differing = run_suite(
        server, folder, "pg_regress", "--schedule=regress/parallel_schedule"
    )
    unchanged = total - len(differing)
    print(f"{server.folder.name}, regress: {unchanged} of {total} tests pass unchanged")
    for name in differing:
        theirs, mine = ((folder / k / f"{name}.out").read_text() for k in ("expected", "results"))
        diff = list(difflib.unified_diff(theirs.splitlines(), mine.splitlines(), n=0))
        lines = [line for line in diff[2:] if not line.startswith("@@")]
        reason, allowed = MAY_DIFFER.get(name, ("", ""))
        if not reason or not all(re.fullmatch(allowed, line) for line in lines):
            raise Failure(f"{name} has failed:\n" + "\n".join(lines[:40]))
        print(f"  {name}: {reason}")


def run_isolation_suite(server: Server, folder: Path) -> None:
    schedule = "--schedule=isolation/isolation_schedule"
    prepared = ("prepared-transactions", "prepared-transactions-cic")
    total, differing = run_suite(server, folder, "pg_isolation_regress", schedule, *prepared)
    print(
        f"{server.folder.name}, isolation: {total - len(differing)} of {total} tests pass unchanged"
    )
    check_the_judge(server, folder)
    for name in differing:
        counts = judge(server, folder, name)
        print(
            f"  {name}: {counts['permutations']:,} permutations differ, and each has a serial "
            f"order; they refuse {counts['ours']:,} transactions for stock's {counts['stock']:,}"
        )


def run_suites(server: Server, source: Path) -> None:
    """Run the regression suite and the isolation suite, with its tests of prepared transactions."""
    server.erase()
    with server.running("max_prepared_transactions=10"):
        for name, run in (("regress", run_regression_suite), ("isolation", run_isolation_suite)):
            run(server, shutil.copytree(source / "src/test" / name, server.folder / name))


def stress(server: Server, seconds: int, fault: str = "", standby: Server | None = None) -> None:
    """Move money across a wrap of the xids, first beside an old transaction and then without."""
    server.erase()
    with server.running():
        server.sql("VACUUM FREEZE")
    server.run("pg_resetwal", f"-x{FIRST_XID}", f"-u{FIRST_XID}", server.data)
    load = ("pgbench", "-n", f"-c{CLIENTS}", "-j2", f"-T{seconds // 2}", *server.mix(SCRIPTS))
    settings = ("autovacuum=off", f"max_prepared_transactions={CLIENTS + 1}")
    with server.running(*settings, MVCCKIT_FAULT=fault):
        # The catalog still names the xids from before the jump. Once the wrap had passed those, a
        # vacuum would discard the commit log of all that came before them.
        server.sql("VACUUM FREEZE")
        server.sql(BANK, "BEGIN", "SELECT pg_current_xact_id()", "PREPARE TRANSACTION 'old'")
        # A slow machine needs longer to reach the wrap.
        while server.sql("SELECT pg_current_xact_id()::text::bigint > 2^32 + 1000") != "t":
            server.run(*load)
        server.sql("COMMIT PREPARED 'old'")
        if standby is None:
            server.run(*load)
            return
        # Replay waits for the audits, so none of them is cancelled.
        with following(standby, server, *settings, "max_standby_streaming_delay=-1"):
            writers = server.start(server.folder / "writers.log", *load)
            audits = {name: script for name, script in SCRIPTS.items() if "audit" in name}
            standby.run("pgbench", "-n", "-c2", f"-T{seconds // 2}", *standby.mix(audits))
            if writers.wait() != 0:
                raise Failure(f"pgbench has failed:\n{tail(server.folder / 'writers.log')}")
            catch_up(standby, server)


def verified_by(server: Server) -> Counter[str]:
    seen: Counter[str] = Counter()
    for line in re.findall(r"verified: (.*)", server.log.read_text()):
        seen.update({name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)})
    return seen


def verify(server: Server, standby: Server) -> None:
    try:
        stress(server, 20, standby=standby)
    except Failure as failure:
        logs = (tail(each.log) for each in (server, standby) if each.log.exists())
        raise Failure("\n".join([str(failure), *logs])) from None
    seen = verified_by(server)
    summary = (
        f"{seen['lookups']:,} lookups, of which {seen['overflowed']:,} were in overflowed "
        f"snapshots and {seen['wrapped']:,} across the wrap, and {seen['reuses']:,} reused "
        f"snapshots; {seen['raced']:,} more were refused for a commit during the call"
    )
    if not seen or min(seen.values()) == 0:
        raise Failure(f"the stress has missed a case: {summary}")
    print(f"verifying, stress: PostgreSQL agrees on {summary}")
    seen = verified_by(standby)
    summary = f"{seen['lookups']:,} lookups and {seen['reuses']:,} reused snapshots"
    if 0 in (seen["lookups"], seen["reuses"]):
        raise Failure(f"the standby has missed a case: {summary}")
    print(f"standby, stress: PostgreSQL agrees on {summary}")

    for fault in ("lookup", "reuse"):
        with suppress(Failure):
            stress(server, 20, fault)
        panic = re.search(rf"PANIC: +(wrong {fault}.*)", server.log.read_text())
        if not panic:
            raise Failure(f"the verifying server did not notice a planted {fault} fault")
        print(f"verifying, planted {fault} fault: noticed as '{panic[1]}'")
