"""Checks that our servers are right: PostgreSQL's own suites, and a stress of the verifying one."""

import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from server import Failure, Server, hand_over, tail

CLIENTS = 8
FIRST_XID = 2**32 - 2**15  # It starts a page of pg_xact, so that file need not exist.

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


def run_suites(server: Server, source: Path) -> None:
    """Run the regression suite and the isolation suite, with its tests of prepared transactions."""
    suites = {
        "regress": ("pg_regress", "--schedule=regress/parallel_schedule"),
        "isolation": (
            "pg_isolation_regress",
            "--schedule=isolation/isolation_schedule",
            "prepared-transactions",
            "prepared-transactions-cic",
        ),
    }
    server.erase()
    with server.running("max_prepared_transactions=10"):
        for name, (program, *tests) in suites.items():
            folder = shutil.copytree(source / "src/test" / name, server.folder / name)
            hand_over(folder)
            places = [f"--{place}={folder}" for place in ("inputdir", "outputdir", "dlpath")]
            try:
                output = server.run(
                    folder / program, f"--bindir={server.folder}/bin", *places, *tests
                )
            except Failure as failure:
                differences = folder / "regression.diffs"
                details = tail(differences if differences.exists() else server.log)
                raise Failure(f"{failure}\n{details}") from None
            print(f"{server.folder.name}, {name}: {output.splitlines()[-1].lstrip('# ')}")


def stress(server: Server, seconds: int, fault: str = "") -> None:
    """Move money across a wrap of the xids, first beside an old transaction and then without."""
    server.erase()
    with server.running():
        server.sql("VACUUM FREEZE")
    server.run("pg_resetwal", f"-x{FIRST_XID}", f"-u{FIRST_XID}", server.data)
    files = [f"-f{server.script(name, text)}@{weight}" for name, (weight, text) in SCRIPTS.items()]
    load = ("pgbench", "-n", f"-c{CLIENTS}", "-j2", f"-T{seconds // 2}", *files)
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
        server.run(*load)


def verify(server: Server) -> None:
    try:
        stress(server, 20)
    except Failure as failure:
        raise Failure(f"{failure}\n{tail(server.log)}") from None
    seen: Counter[str] = Counter()
    for line in re.findall(r"verified: (.*)", server.log.read_text()):
        seen.update({name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)})
    summary = (
        f"{seen['lookups']:,} lookups, of which {seen['overflowed']:,} were in overflowed "
        f"snapshots and {seen['wrapped']:,} across the wrap, and {seen['reuses']:,} reused "
        f"snapshots; {seen['raced']:,} more were refused for a commit during the call"
    )
    if not seen or min(seen.values()) == 0:
        raise Failure(f"the stress has missed a case: {summary}")
    print(f"verifying, stress: PostgreSQL agrees on {summary}")

    for fault in ("lookup", "reuse"):
        with suppress(Failure):
            stress(server, 20, fault)
        panic = re.search(rf"PANIC: +(wrong {fault}.*)", server.log.read_text())
        if not panic:
            raise Failure(f"the verifying server did not notice a planted {fault} fault")
        print(f"verifying, planted {fault} fault: noticed as '{panic[1]}'")
