"""A stress of serializable clients, whose recorded history is searched for a cycle.

A transaction lists a bucket of items through an index and reads a cell. A writer then adds an item
to some bucket, or counts a cell up. The items have long keys, so the index splits a page for every
few of them. Each client records what a transaction saw and wrote once that has committed.
"""

import graphlib
import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

from engine_trial import Failure
from server import Server

CLIENTS = 8

TABLES = """
CREATE SEQUENCE ids;
CREATE TABLE items (bucket bigint, padding text, writer bigint);
CREATE INDEX ON items (bucket, padding);
CREATE TABLE cells AS SELECT id, 0 AS version FROM generate_series(0, 29) id;
CREATE INDEX ON cells (id);
CREATE TABLE history (record jsonb);
CREATE FUNCTION step(me bigint, writes bool) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  seen bigint = me / 60 * 3 + random(0, 2);
  added bigint = me / 60 * 3 + random(0, 2);
  cell int = random(0, 29);
  counted int = random(0, 29);
  record jsonb = jsonb_build_object('id', me, 'bucket', seen);
BEGIN
  record = record || jsonb_build_object(
    'items', ARRAY(SELECT writer FROM items WHERE bucket = seen),
    'read', (SELECT ARRAY[id, version] FROM cells WHERE id = cell));
  PERFORM pg_sleep(random(0, 1) / 1000.0);
  IF writes AND random(0, 3) = 0 THEN
    UPDATE cells SET version = version + 1 WHERE id = counted
      RETURNING record || jsonb_build_object('wrote', ARRAY[id, version]) INTO record;
  ELSIF writes THEN
    INSERT INTO items SELECT added, string_agg(md5(me || ' ' || i), ''), me
      FROM generate_series(1, 60) i;
    record = record || jsonb_build_object('added', added);
  END IF;
  RETURN record;
END $$;
"""

TRANSACTION = """SELECT nextval('ids') AS id \\gset
BEGIN ISOLATION LEVEL {level} {mode};
SELECT step(:id, {writes}) AS record \\gset
{end}
INSERT INTO history VALUES (':record');
"""
TWO_PHASES = "PREPARE TRANSACTION ':client_id';\n\\sleep 1 ms\nCOMMIT PREPARED ':client_id';"

# Each kind of transaction: its weight, its mode, whether it writes, and how it ends.
KINDS = {
    "writer": (20, "", True, "COMMIT;"),
    "prepared": (5, "", True, TWO_PHASES),
    "reader": (2, "", False, "COMMIT;"),
    "read_only": (4, "READ ONLY", False, "COMMIT;"),
    "deferrable": (1, "READ ONLY DEFERRABLE", False, "COMMIT;"),
}

Record = dict[str, Any]


def cycle_in(records: list[Record]) -> list[int]:
    adders = defaultdict(list)
    writers = {tuple(record["wrote"]): record["id"] for record in records if "wrote" in record}
    if len(writers) != sum("wrote" in record for record in records):
        raise Failure("two transactions have written the same version of a cell")
    for record in records:
        if "added" in record:
            adders[record["added"]].append(record["id"])
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()

    def precedes(earlier: int | None, later: int | None) -> None:
        if earlier is not None and later is not None and earlier != later:
            order.add(later, earlier)

    for record in records:
        me, (cell, version) = record["id"], record["read"]
        if not set(record["items"]) <= set(adders[record["bucket"]]):
            raise Failure(f"transaction {me} has seen an item that nobody recorded")
        for adder in adders[record["bucket"]]:
            precedes(*((adder, me) if adder in record["items"] else (me, adder)))
        precedes(writers.get((cell, version)), me)
        precedes(me, writers.get((cell, version + 1)))
    for (cell, version), writer in writers.items():
        precedes(writers.get((cell, version - 1)), writer)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def record(server: Server, seconds: int, level: str, fault: str = "") -> tuple[list[Record], str]:
    """Return the history, and a summary of the run."""
    server.erase()
    scripts = {
        name: (weight, TRANSACTION.format(level=level, mode=mode, writes=writes, end=end))
        for name, (weight, mode, writes, end) in KINDS.items()
    }
    settings = (
        "enable_seqscan=off",
        "autovacuum_naptime=1",
        f"max_prepared_transactions={CLIENTS}",
    )
    with server.running(*settings, MVCCKIT_FAULT=fault):
        server.sql(TABLES)
        server.run("pgbench", "-n", f"-c{CLIENTS}", "-j2", f"-T{seconds}", *server.mix(scripts))
        records = [json.loads(line) for line in server.sql("TABLE history").splitlines()]
        begun = int(server.sql("SELECT last_value FROM ids"))
        pages = int(server.sql("SELECT pg_indexes_size('items') / 8192"))
    return records, f"{len(records):,} of {begun:,} transactions, in an index of {pages:,} pages"


def check_a_restart(server: Server) -> None:
    """Half of a write skew is refused, although the other half was prepared before a restart."""
    half = (
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM cells; "
        "UPDATE cells SET version = -1 WHERE id = {};"
    )
    with server.running("max_prepared_transactions=1"):
        server.sql(half.format(0) + "PREPARE TRANSACTION 'first'")
    with server.running("max_prepared_transactions=1"):
        with suppress(Failure):
            server.sql(half.format(1) + "COMMIT")
        server.sql("COMMIT PREPARED 'first'", half.format(2) + "COMMIT")
        if server.sql("SELECT id FROM cells WHERE version = -1 ORDER BY id").split() != ["0", "2"]:
            raise Failure("a write skew has committed across a restart")


def check_a_savepoint(server: Server) -> None:
    """PostgreSQL lets this transaction write, although SSI has been told that it will not."""
    with server.running():
        with suppress(Failure):
            server.sql(
                "BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s; SET TRANSACTION READ ONLY",
                "SELECT FROM cells; RELEASE s; DELETE FROM cells; COMMIT",
            )
        if server.sql("SELECT count(*) FROM cells") == "0":
            raise Failure("a transaction has written without SSI's knowledge")


def search_histories(server: Server) -> None:
    records, summary = record(server, 20, "SERIALIZABLE")
    if cycle := cycle_in(records):
        raise Failure(f"the history has a cycle: {[r for r in records if r['id'] in cycle]}")
    print(f"verifying, serializable stress: no cycle among {summary}")
    check_a_restart(server)
    check_a_savepoint(server)
    for level, fault in (("REPEATABLE READ", ""), ("SERIALIZABLE", "split")):
        what = f"a planted {fault} fault" if fault else level.lower()
        if not any(cycle_in(record(server, 5, level, fault)[0]) for _ in range(10)):
            raise Failure(f"the search has found no cycle with {what}")
        print(f"verifying, serializable stress: the search finds a cycle with {what}")
