#!/usr/bin/env python3
"""Record a PostgreSQL primary's log, and what its hot standby shows at points in that log.

Needs psycopg, PostgreSQL 18 with pg_walinspect, and a user other than root. It starts both
servers in a temporary directory, on Unix sockets only. README.md describes the output format.

    record_standby.py [--bin DIRECTORY] SEED > FILE
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
from record import one, write_row

WRITERS, SLOW_WRITERS, READERS = 8, 2, 3
ROUNDS, STEPS = 150, 16  # each round has one pause point, and STEPS steps of the writers
OVERFLOWS, CRASHES = (20, 48, 125), (50, 100)  # the rounds in which they happen
WINDOW = 3  # a `check` line covers the transactions that were open in the last WINDOW rounds
SETTINGS = """
listen_addresses = ''
autovacuum = off
fsync = off  # only processes crash here, not the machine
max_prepared_transactions = 16
wal_keep_size = 1GB
wal_retrieve_retry_interval = 50ms
"""


@dataclass
class Server:
    programs: Path
    data: Path
    port: int  # only names the socket, which lies beside the data directory

    def run(self, program: str, *args: str) -> None:
        command = [str(self.programs / program), "-D", str(self.data), *args]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        options = f"-k '{self.data.parent}' -p {self.port}"
        self.run("pg_ctl", "start", "-l", f"{self.data}.log", "-o", options)

    def kill(self) -> None:
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "-m", "immediate")

    def address(self) -> str:
        return f"host='{self.data.parent}' port={self.port} user=postgres dbname=postgres"

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(self.address(), autocommit=True)


@dataclass
class Transaction:
    xid: int
    depth: int = 0  # the number of open savepoints
    rows: list[int] = field(default_factory=list)  # the xids and subxids that wrote a row


class Load:
    """The primary's writers. What they remember chooses the questions, never the answers."""

    def __init__(self, primary: Server, rng: random.Random) -> None:
        self.primary, self.rng, self.round = primary, rng, 0
        self.prepared: list[Transaction] = []
        self.rows: dict[int, int] = {}  # a row's xid -> the last round in which it was open
        self.connect()

    def connect(self) -> None:
        self.admin = self.primary.connect()
        self.writers = [self.primary.connect() for _ in range(WRITERS)]
        self.running: dict[int, Transaction] = {}

    def begin(self, w: int) -> None:
        """Takes an xid, which logs nothing."""
        if w not in self.running:
            self.writers[w].execute("begin")
            self.running[w] = Transaction(int(one(self.writers[w], "select pg_current_xact_id()")))

    def write(self, w: int, count: int = 1) -> None:
        """A transaction writes its first row itself, and each later one in a new savepoint."""
        self.begin(w)
        db, transaction = self.writers[w], self.running[w]
        for _ in range(count):
            if transaction.rows:
                db.execute(f"savepoint s{transaction.depth}")
                transaction.depth += 1
            transaction.rows.append(write_row(db))
            self.rows[transaction.rows[-1]] = self.round

    def end(self, w: int, verb: str) -> None:
        transaction = self.running.pop(w)
        if verb == "prepare":
            self.prepared.append(transaction)
            verb = f"prepare transaction '{transaction.xid}'"
        self.writers[w].execute(verb)

    def step(self) -> None:
        w, roll = self.rng.randrange(WRITERS), self.rng.random()
        if w not in self.running:
            self.begin(w)
            if w >= SLOW_WRITERS and roll < 0.8:
                self.write(w)
        elif w < SLOW_WRITERS and self.rng.random() < 0.9:
            return
        elif roll < (0.3 if self.running[w].rows else 0.9):
            self.write(w)
        elif roll < 0.55 and self.running[w].depth:
            depth = self.running[w].depth = self.rng.randrange(self.running[w].depth)
            undo = f"rollback to s{depth}; " if roll < 0.42 else ""
            self.writers[w].execute(f"{undo}release s{depth}")
        elif 0.55 <= roll < 0.61 and len(self.prepared) < 4:
            self.end(w, "prepare")
        else:
            self.end(w, "rollback" if self.rng.random() < 0.2 else "commit")

    def resolve(self, verb: str) -> None:
        """Ends the oldest prepared transaction."""
        self.admin.execute(f"{verb} prepared '{self.prepared.pop(0).xid}'")

    def flush(self) -> int:
        """Flushes the log with a record that has no xid, and returns that record's end."""
        return int(one(self.admin, "select pg_logical_emit_message(false, '', '', true) - '0/0'"))

    def crash(self) -> None:
        for w in range(SLOW_WRITERS, SLOW_WRITERS + 2):
            self.write(w)
            self.end(w, "commit")
            self.begin(w)  # never logged; the later xids below keep it from being issued again
        self.write(WRITERS - 1, 3)
        self.end(WRITERS - 1, "prepare")
        self.write(WRITERS - 1, 3)
        self.flush()
        for transaction in self.running.values():
            self.rows.update(dict.fromkeys(transaction.rows, ROUNDS))  # asked about to the end
        self.primary.kill()
        self.primary.start()
        self.connect()

    def play(self) -> None:
        for transaction in (*self.running.values(), *self.prepared):
            self.rows.update(dict.fromkeys(transaction.rows, self.round))
        if self.round in OVERFLOWS:  # more than the 64 subxids that a PostgreSQL backend caches
            self.write(WRITERS - 2, 71)
            if self.round + 2 in CRASHES:
                self.end(WRITERS - 2, "prepare")
        if self.round in CRASHES:
            self.crash()
        for _ in range(STEPS):
            self.step()
        since_crash = min((self.round - c for c in CRASHES if c - 2 <= self.round), default=ROUNDS)
        if self.prepared and since_crash > 1 and self.rng.random() < 0.5:
            self.resolve("commit" if since_crash < 20 or self.rng.random() < 0.6 else "rollback")
        if self.round % 8 == 3:
            self.admin.execute("checkpoint")  # logs a RUNNING_XACTS record

    def with_status(self, status: str) -> list[int]:
        """Asks the primary about every xid and subxid; the first ordinary one is 3."""
        last = max([*self.rows, *(t.xid for t in (*self.running.values(), *self.prepared))])
        query = f"select x from generate_series(3, {last}) x"
        rows = self.admin.execute(f"{query} where pg_xact_status(x::text::xid8) = %s", [status])
        return [x for (x,) in rows]


def numbers(pattern: str, description: str) -> list[int]:
    return [int(x) for found in re.findall(pattern, description) for x in found.split()]


def log_events(db: psycopg.Connection, redo: str) -> Iterator[tuple[int, list[object]]]:
    """Yields the end LSN and the words of each event, from the first RUNNING_XACTS after redo."""
    query = """select (end_lsn - '0/0')::bigint, xid::text::bigint, record_type,
        coalesce(description, '') from pg_get_wal_records_info(%s, pg_current_wal_flush_lsn())"""
    started, written = False, {0}
    for lsn, xid, kind, text in db.execute(query, [redo]):
        if kind == "RUNNING_XACTS":
            next_xid, oldest = numbers(r"(?:nextXid|oldestRunningXid) (\d+)", text)
            if started:
                yield lsn, ["running", next_xid, oldest]
            else:
                assert "overflowed" not in text, text
                yield lsn, ["start", lsn, next_xid, *sorted(numbers(r"xacts:([ \d]+)", text))]
                started = True
        if started and xid not in written:
            written.add(xid)
            yield lsn, ["write", xid]
        if started and kind == "PREPARE":
            yield lsn, ["prepare", xid]
        elif started and kind.removesuffix("_PREPARED") in ("COMMIT", "ABORT"):
            top = numbers(r"^(\d+):", text) if kind.endswith("_PREPARED") else [xid]
            xids = top + numbers(r"subxacts:([ \d]+)", text)
            yield lsn, ["commit", lsn, *xids] if "COMMIT" in kind else ["abort", *xids]


def replay_and_pause(db: psycopg.Connection, lsn: int) -> int:
    """Lets the standby replay at least up to lsn, and returns the end of its last record."""
    replayed = "select pg_last_wal_replay_lsn() - '0/0'"
    for action, done in (
        ("resume", f"{replayed} >= {lsn}"),
        ("pause", "select pg_get_wal_replay_pause_state() = 'paused'"),
    ):
        db.execute(f"select pg_wal_replay_{action}()")
        deadline = time.monotonic() + 60
        while one(db, done) != "True":
            assert time.monotonic() < deadline, f"timed out: {done}"
            time.sleep(0.005)
    return int(one(db, replayed))


def record(primary: Server, standby: Server, seed: int) -> None:
    rng = random.Random(seed)
    primary.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
    (primary.data / "postgresql.auto.conf").write_text(SETTINGS)
    primary.start()
    load = Load(primary, rng)
    load.admin.execute("create extension pg_walinspect; create table stamps ()")
    for _ in range(5 * STEPS):
        load.step()
    load.write(WRITERS - 1, 3)
    load.end(WRITERS - 1, "prepare")
    load.write(WRITERS - 1, 3)
    standby.run("pg_basebackup", "-d", primary.address(), "-R", "-c", "fast", "--no-sync")
    redo = (standby.data / "backup_label").read_text().split()[3]
    _, start = next(log_events(load.admin, redo))
    assert start[3:] == load.with_status("in progress"), "the start's list is incomplete"
    for xid in load.with_status("aborted"):
        load.rows.pop(xid, None)
    standby.start()

    control, readers = standby.connect(), [standby.connect() for _ in range(READERS)]
    reading: dict[int, set[int]] = {}  # reader -> the xids that were recent at its snapshot
    answers: list[tuple[int, list[object]]] = []
    for load.round in range(ROUNDS):
        lsn, lags = replay_and_pause(control, load.flush()), rng.random() < 0.7
        if lags:
            load.play()
        recent = {x for x, last in load.rows.items() if last > load.round - WINDOW}
        for r, db in enumerate(readers):  # reader 0 takes a new snapshot in every round
            fresh = r not in reading
            if fresh:
                db.execute("begin isolation level repeatable read; select 1")
                reading[r] = recent
                answers.append((lsn, ["snapshot", r]))
            done = rng.random() < (1, 0.25, 0.05)[r] or load.round == ROUNDS - 1
            if done or (not fresh and rng.random() < 0.1):
                seen = {int(x) for (x,) in db.execute("select xmin::text from stamps")}
                asked = sorted({*reading[r], *recent, *rng.choices(list(load.rows), k=8)})
                answers.append((lsn, ["check", r, *(f"{'-+'[x in seen]}{x}" for x in asked)]))
            if done:
                db.execute("commit")
                del reading[r]
                answers.append((lsn, ["release", r]))
        assert int(one(control, "select pg_last_wal_replay_lsn() - '0/0'")) == lsn
        if not lags:
            load.play()

    while load.prepared:
        load.resolve("commit")
    load.write(WRITERS - 1, 2)
    load.end(WRITERS - 1, "prepare")
    load.admin.execute("checkpoint")
    print(f"# {one(load.admin, 'show server_version')}\n# record_standby.py {seed}")
    # The sort is stable, so an answer follows the record that ends at its LSN.
    for _, words in sorted([*log_events(load.admin, redo), *answers], key=lambda event: event[0]):
        print(*words)
    print("end", *load.with_status("in progress"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--bin", default="", help="where PostgreSQL's programs are, if not on PATH")
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        primary = Server(Path(arguments.bin), Path(directory, "primary"), 5432)
        standby = Server(Path(arguments.bin), Path(directory, "standby"), 5433)
        try:
            record(primary, standby, arguments.seed)
        finally:
            standby.kill()
            primary.kill()
