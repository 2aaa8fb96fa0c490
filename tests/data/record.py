#!/usr/bin/env python3
"""Record what a real PostgreSQL server answers, as test and benchmark input.

Needs psycopg, pgbench, and an otherwise idle server (PGHOST, PGPORT, PGUSER) with
autovacuum off, max_connections >= 1100, max_prepared_transactions >= 64, and
max_pred_locks_per_page and max_pred_locks_per_relation at 1000.
It drops and creates tables named stamps and kv. README.md describes the output formats.

    record.py schedule SEED STEPS > FILE
    record.py snapshots WRITERS... > FILE
    record.py isolation SEED CASES > FILE
"""

import argparse
import random
import subprocess
import tempfile
import time

import psycopg

WRITERS, READERS = 24, 6
KEYS = 6
WINDOW = 48  # a `check` line covers the newest WINDOW xids and a few older ones


def connect() -> psycopg.Connection:
    return psycopg.connect(autocommit=True)


def one(db: psycopg.Connection, sql: str) -> str:
    return str(db.execute(sql).fetchall()[0][0])


def write_row(db: psycopg.Connection) -> int:
    """Insert a row, and return the (sub)transaction id that it was stamped with."""
    return int(one(db, "insert into stamps default values returning xmin::text"))


def schedule(seed: int, steps: int) -> None:
    rng = random.Random(seed)
    admin = connect()
    admin.execute("drop table if exists stamps; create table stamps ()")
    writers = [connect() for _ in range(WRITERS)]
    readers = [connect() for _ in range(READERS)]
    running: dict[int, list[int]] = {}  # writer -> its xid, then its live subxids
    prepared: list[int] = []
    reading: set[int] = set()
    issued: list[int] = []
    print(f"# {one(admin, 'show server_version')}, seed {seed}")

    def add_subtransaction(w: int) -> None:
        writers[w].execute(f"savepoint s{len(running[w])}")
        issued.append(write_row(writers[w]))
        running[w].append(issued[-1])
        print("sub", running[w][0], issued[-1])

    def step_writer(w: int) -> None:
        db, roll = writers[w], rng.random()
        if w not in running:
            db.execute("begin")
            issued.append(write_row(db))
            running[w] = [issued[-1]]
            print("begin", issued[-1])
        elif roll < 0.004:  # more than the 64 subxids that a PostgreSQL backend caches
            for _ in range(70):
                add_subtransaction(w)
        elif roll < 0.25:
            add_subtransaction(w)
        elif roll < 0.33 and len(running[w]) > 1:
            depth = rng.randrange(1, len(running[w]))
            db.execute(f"rollback to s{depth}; release s{depth}")
            print("undo", running[w][0], running[w][depth])
            del running[w][depth:]
        elif w == 0 and rng.random() < 0.97:  # writer 0 runs long transactions
            return
        elif roll < 0.40 and len(prepared) < 8:
            prepared.append(running.pop(w)[0])
            db.execute(f"prepare transaction '{prepared[-1]}'")
            print("prepare", prepared[-1])
        else:
            commit = roll < 0.9
            db.execute("commit" if commit else "rollback")
            print("commit" if commit else "abort", running.pop(w)[0])

    def step_reader(r: int) -> None:
        db = readers[r]
        if r not in reading:
            db.execute("begin isolation level repeatable read")
            print("snapshot", r, one(db, "select pg_current_snapshot()::text"))
            reading.add(r)
        elif rng.random() < (0.03 if r == 0 else 0.5):
            db.execute("commit")
            print("release", r)
            reading.remove(r)
        elif issued:
            seen = {int(x) for (x,) in db.execute("select xmin::text from stamps")}
            asked = sorted({*issued[-WINDOW:], *rng.choices(issued, k=8)})
            print("check", r, *(f"{'+' if x in seen else '-'}{x}" for x in asked))

    for _ in range(steps):
        roll = rng.random()
        if roll < 0.03 and prepared:
            xid, commit = prepared.pop(rng.randrange(len(prepared))), rng.random() < 0.8
            admin.execute(f"{'commit' if commit else 'rollback'} prepared '{xid}'")
            print("commit" if commit else "abort", xid)
        elif roll < 0.8:
            step_writer(rng.randrange(WRITERS))
        else:
            step_reader(rng.randrange(READERS))
    for xid in prepared:
        admin.execute(f"rollback prepared '{xid}'")
        print("abort", xid)


def snapshots(writer_counts: list[int]) -> None:
    """Each writer takes an xid and holds it for a time drawn from an exponential."""
    db = connect()
    print(f"# {one(db, 'show server_version')}")
    for writers in writer_counts:
        with tempfile.NamedTemporaryFile("w") as script:
            script.write(
                f"\\set us random_exponential(1, {writers * 2500}, 10)\n"
                "begin;\nselect pg_current_xact_id();\n\\sleep :us us\ncommit;\n"
            )
            script.flush()
            for load in ("steady", "long"):
                straggler = connect()
                if load == "long":
                    straggler.execute("begin; select pg_current_xact_id()")
                command = ["pgbench", "-n", "-f", script.name, "-c", str(writers), "-T", "14"]
                bench = subprocess.Popen(command, stdout=subprocess.DEVNULL)
                time.sleep(10)
                for _ in range(3):
                    print(writers, load, one(db, "select pg_current_snapshot()::text"))
                    time.sleep(1)
                bench.wait()
                straggler.close()


def interleaving(rng: random.Random) -> list[str]:
    """Two to four transactions, none of which has to wait for another's row lock."""
    left = {name: rng.randint(2, 4) for name in "abcd"[: rng.randint(2, 4)]}
    read_only = {name for name in left if rng.random() < 0.2}
    started: set[str] = set()
    locked: dict[int, str] = {}
    steps: list[str] = []
    while left:
        name, key, roll = rng.choice(sorted(left)), rng.randrange(KEYS), rng.random()
        if name not in started:
            started.add(name)
            steps.append(f"{name} begin LEVEL{' read-only' if name in read_only else ''}")
            continue
        if left[name] == 0:
            steps.append(f"{name} {'abort' if roll < 0.05 else 'commit'}")
            locked = {k: owner for k, owner in locked.items() if owner != name}
            del left[name]
            continue
        left[name] -= 1
        if roll < 0.45 and name not in read_only and locked.setdefault(key, name) == name:
            value = 100 + len(steps)
            steps.append(f"{name} del {key}" if roll < 0.08 else f"{name} put {key} {value}")
        elif roll < 0.8:
            steps.append(f"{name} get {key}")
        else:
            steps.append(f"{name} scan {key} {key + rng.randint(2, 4)}")
    return steps


def answer(db: psycopg.Connection, verb: str, args: list[str]) -> str:
    """Every key has a row and NULL means absent, so that rows behave as a key-value store's."""
    if verb == "begin":
        db.execute(f"begin isolation level {' '.join(args).replace('-', ' ')}; select 1")
    elif verb == "get":
        return one(db, f"select v from kv where k = {args[0]}").lower()
    elif verb == "scan":
        query = "select k, v from kv where k >= %s and k < %s order by k"
        rows = db.execute(query, [int(arg) for arg in args])
        return " ".join(f"{k}={v}" for k, v in rows if v is not None) or "none"
    elif verb in ("put", "del"):
        db.execute(f"update kv set v = {args[1] if verb == 'put' else 'null'} where k = {args[0]}")
    else:
        db.execute(verb)
    return "ok"


def isolation(seed: int, cases: int) -> None:
    rng = random.Random(seed)
    dbs = {name: connect() for name in "abcdz"}
    for db in dbs.values():
        db.execute("set enable_seqscan = off; set enable_bitmapscan = off")
    dbs["z"].execute("drop table if exists kv; create table kv (k int primary key, v int)")
    print(f"# {one(dbs['z'], 'show server_version')}, seed {seed}")
    for _ in range(cases):
        rows = [f"z put {k} {k + 10}" for k in range(KEYS) if rng.random() < 0.6]
        steps = ["z begin LEVEL", *rows, "z commit", *interleaving(rng)]
        steps += ["z begin LEVEL", f"z scan 0 {KEYS}", "z commit"]
        for level in ("read-committed", "repeatable-read", "serializable"):
            dbs["z"].execute(f"truncate kv; insert into kv select generate_series(0, {KEYS - 1})")
            print("reset")
            failed: set[str] = set()
            for step in steps:
                name, verb, *args = step.replace("LEVEL", level).split()
                try:
                    result = "skipped" if name in failed else answer(dbs[name], verb, args)
                except psycopg.errors.SerializationFailure:
                    dbs[name].execute("rollback")
                    failed.add(name)
                    result = "conflict"
                print(name, verb, *args, "->", result)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    modes = parser.add_subparsers(dest="mode", required=True)
    schedule_mode = modes.add_parser("schedule")
    schedule_mode.add_argument("seed", type=int)
    schedule_mode.add_argument("steps", type=int)
    modes.add_parser("snapshots").add_argument("writers", type=int, nargs="+")
    isolation_mode = modes.add_parser("isolation")
    isolation_mode.add_argument("seed", type=int)
    isolation_mode.add_argument("cases", type=int)
    arguments = parser.parse_args()
    if arguments.mode == "snapshots":
        snapshots(arguments.writers)
    elif arguments.mode == "isolation":
        isolation(arguments.seed, arguments.cases)
    else:
        schedule(arguments.seed, arguments.steps)
