"""Races the stock server's SSI against ours. docs/guide/postgres.md gives the method."""

import statistics

from engine_trial import verdict
from race import LEAST_RATIO, Load, instructions_of, quartiles, settings, time_rounds
from server import Server

MOST_SCAN_COST = 0.5  # Of stock's.
CONTENDERS = 8  # The fewest clients in the load with conflicts.
SCANNED = 400_000  # Rows.

TABLES = f"""
CREATE TABLE scanned AS SELECT id, id AS value FROM generate_series(1, {SCANNED}) id;
CREATE INDEX ON scanned (id);
"""
# Reads lock pages, so the failures depend on where the rows lie. These stay on their two pages.
CONTENDED = """
DROP TABLE IF EXISTS contended;
CREATE TABLE contended WITH (fillfactor=45) AS
  SELECT id, 0 AS value FROM generate_series(0, 199) id;
CREATE INDEX ON contended (id);
ANALYZE contended;
"""
SCAN = "BEGIN ISOLATION LEVEL {};\nSELECT sum(value) FROM scanned WHERE id > 0;\nCOMMIT;"

WEAK_SCAN = Load("index scan at repeatable read", 4, 1, SCAN.format("REPEATABLE READ"))
SERIALIZABLE_SCAN = Load("index scan at serializable", 4, 1, SCAN.format("SERIALIZABLE"))
TPC_B = Load("serializable TPC-B", 500, 300)
CONFLICTS = Load(
    "serializable with conflicts",
    300,
    300,
    "\\set first random(0, 190)\n\\set written random(0, 199)\nBEGIN;\n"
    "SELECT sum(value) FROM contended WHERE id BETWEEN :first AND :first + 9;\n"
    "UPDATE contended SET value = value + 1 WHERE id = :written;\nCOMMIT;",
    setup=CONTENDED,
)
LOADS = (WEAK_SCAN, SERIALIZABLE_SCAN, TPC_B, CONFLICTS)


def race_at_serializable(stock: Server, ours: Server, clients: int, rounds: int) -> None:
    options = (
        *settings(max(clients, CONTENDERS)),
        "default_transaction_isolation=serializable",
        "enable_seqscan=off",
        "enable_bitmapscan=off",
        "max_pred_locks_per_page=4",  # Stock then promotes locks where ours does.
        "max_pred_locks_per_relation=256",
    )
    for server in (stock, ours):
        server.erase()
        with server.running(*options):
            server.run("pgbench", "--initialize", f"--scale={clients}")
            server.sql(TABLES, "VACUUM (FREEZE, ANALYZE)", "CHECKPOINT")
        instructions_of(server, WEAK_SCAN, *options)  # A server's first count can be a tenth high.
    counts = {
        load: [instructions_of(server, load, *options) for server in (stock, ours)]
        for load in LOADS
    }
    with stock.running(*options), ours.running(*options):
        results = {
            load: time_rounds(
                stock, ours, load, max(clients, CONTENDERS if load == CONFLICTS else 1), rounds
            )
            for load in LOADS
        }

    print("\nThe same with no open transactions, and the share of transactions that fail.\n")
    print("| load | time | quartiles | instructions | wanted | | stock fails | ours fails |")
    print("| --- " * 8 + "|")
    failed = {}
    for load in LOADS:
        low, median, high = quartiles(results[load])
        instructions = counts[load][0] / counts[load][1]
        ratio = instructions if low < LEAST_RATIO < high and load != CONFLICTS else median
        failed[load] = [statistics.mean(both[i].failed for both in results[load]) for i in (0, 1)]
        print(
            f"| {load.name} | {median:.2f} | {low:.2f} to {high:.2f} | {instructions:.3f} "
            f"| {LEAST_RATIO} | {verdict(ratio >= LEAST_RATIO)} "
            f"| {failed[load][0]:.1%} | {failed[load][1]:.1%} |"
        )

    theirs, mine = (counts[SERIALIZABLE_SCAN][i] - counts[WEAK_SCAN][i] for i in (0, 1))
    has_fewer_failures = failed[CONFLICTS][1] < failed[CONFLICTS][0]
    print(
        f"\nBeing serializable adds {theirs / SCANNED:.0f} instructions to each scanned row in "
        f"stock, and {mine / SCANNED:.0f} in ours.\nThat is {mine / theirs:.2f} of stock's cost, "
        f"and at most {MOST_SCAN_COST} is wanted: {verdict(mine / theirs <= MOST_SCAN_COST)}.\n"
        f"Fewer failures are wanted in the load with conflicts: {verdict(has_fewer_failures)}."
    )
