"""Races the stock server against ours. docs/guide/postgres.md gives the method."""

import re
import shutil
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from engine_trial import Failure, verdict
from server import Server, wait_until

OPEN_TRANSACTIONS = (0, 128, 1000)
LEAST_RATIO = 0.97
RECENT_SCAN_RATIO = 3  # Beside the most open transactions.


@dataclass(frozen=True, order=True)
class Result:
    speed: float  # Commits a second.
    failed: float  # The share of the transactions that did not commit.


@dataclass(frozen=True)
class Load:
    name: str
    timed: int  # Transactions for each client in a round.
    counted: int  # Transactions when instructions are counted.
    script: str = ""
    flags: tuple[str, ...] = ()
    setup: str = ""  # Runs before each round.

    def set_up(self, server: Server) -> None:
        if self.setup:
            server.sql(self.setup)

    def run(self, server: Server, clients: int, transactions: int) -> Result:
        file = [f"-f{server.script('load', self.script)}"] if self.script else []
        sizes = (f"-c{clients}", f"-j{clients}", f"-t{transactions}", "--random-seed=1")
        output = server.run("pgbench", "-n", *sizes, *file, *self.flags)
        failed = int(re.findall(r"failed transactions: (\d+)", output)[0])
        speed = float(re.findall(r"tps = ([\d.]+)", output)[0])
        return Result(speed, failed / (clients * transactions))


OLD_SCAN = Load("scan of old rows", 20, 2, "SELECT count(*) FROM old")
RECENT_SCAN = Load("scan of recent rows", 20, 2, "SELECT count(*) FROM recent")
LOADS = (
    Load("select-only", 5000, 1000, flags=("--select-only",)),
    OLD_SCAN,
    RECENT_SCAN,
    Load("connecting", 100, 2, "SELECT 1", ("--connect",)),
    Load("TPC-B", 500, 300),
    Load("DDL", 200, 30, "CREATE TABLE t:client_id (id int PRIMARY KEY);\nDROP TABLE t:client_id;"),
)

# No vacuum marks a page as visible to all, so each scan asks about each row.
ROWS = """DO $$ BEGIN
  CREATE TABLE {0} (id int);
  FOR i IN 1..200 LOOP INSERT INTO {0} SELECT generate_series(1, 1000); COMMIT; END LOOP;
END $$"""


def settings(clients: int) -> tuple[str, ...]:
    return (
        f"max_connections={max(OPEN_TRANSACTIONS) + clients + 10}",
        f"shared_buffers={256 + 32 * clients}MB",
        "autovacuum=off",
        "max_parallel_workers_per_gather=0",
        "max_wal_size=16GB",
        "synchronous_commit=off",
    )


def add_rows(server: Server, table: str) -> None:
    server.sql(ROWS.format(table), f"SELECT count(*) FROM {table}")


def add_old_data(server: Server, clients: int) -> None:
    server.run("pgbench", "--initialize", f"--scale={clients}")
    add_rows(server, "old")


@contextmanager
def loaded(server: Server, clients: int, open_transactions: int) -> Iterator[None]:
    """Run the server with its tables, and with connections that sleep inside a transaction."""
    server.erase()
    with server.running(*settings(clients)), ExitStack() as stack:
        add_old_data(server, clients)
        if open_transactions:
            script = server.script("idle", "BEGIN;\nSELECT pg_current_xact_id();\n\\sleep 86400 s")
            log = server.folder / "idle.log"
            idle = server.start(log, "pgbench", "-n", f"-c{open_transactions}", f"-f{script}")
            stack.callback(idle.wait)
            stack.callback(idle.kill)

            def all_are_open() -> bool:
                if idle.poll() is not None:
                    raise Failure(f"cannot open the transactions:\n{log.read_text()}")
                count = server.sql("SELECT count(backend_xid) FROM pg_stat_activity")
                return int(count) == open_transactions

            wait_until("the transactions to open", all_are_open)
        add_rows(server, "recent")
        yield


def time_rounds(
    stock: Server, ours: Server, load: Load, clients: int, rounds: int
) -> list[tuple[Result, Result]]:
    """Return both results for each round, after one round that warms the servers up."""
    speeds = []
    for turn in range(rounds + 1):
        order = (stock, ours) if turn % 2 else (ours, stock)
        speed = {}
        for server in order:
            load.set_up(server)
            speed[server] = load.run(server, clients, load.timed)
        speeds.append((speed[stock], speed[ours]))
    return speeds[1:]


def count_instructions(server: Server, loads: list[Load], open_transactions: int) -> list[int]:
    """Prepared transactions stand in for the connections, which would each need a valgrind."""
    if not loads:
        return []
    options = (*settings(1), f"max_prepared_transactions={open_transactions}")
    server.erase()
    with server.running(*options):
        add_old_data(server, 1)
        begin = "BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION '{}';\n"
        script = server.script("prepare", "".join(map(begin.format, range(open_transactions))))
        server.run("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={script}")
        add_rows(server, "recent")
    return [instructions_of(server, load, *options) for load in loads]


def instructions_of(server: Server, load: Load, *options: str) -> int:
    """Start the server under valgrind, and count what one client's backend executes."""
    callgrind = (
        shutil.which("valgrind") or "valgrind",
        "--tool=callgrind",
        "--toggle-collect=InitPostgres",
        "--toggle-collect=exec_simple_query",
    )
    if load.setup:
        with server.running(*options):
            load.set_up(server)
    with server.running(*options, under=callgrind):
        load.run(server, 1, load.counted)
    return sum(map(int, re.findall(r"Collected : (\d+)", server.log.read_text())))


def quartiles(results: list[tuple[Result, Result]]) -> list[float]:
    """Of stock's time over ours."""
    ratios = [mine.speed / theirs.speed for theirs, mine in results]
    return statistics.quantiles(ratios, method="inclusive")


def race(stock: Server, ours: Server, clients: int, rounds: int) -> None:
    print(f"\nStock over ours with {clients} clients: the median of {rounds} rounds' times, their")
    print("quartiles, and instructions where those leave a doubt. Above 1, ours is faster.\n")
    print("| open transactions | load | time | quartiles | instructions | wanted | |")
    print("| --- " * 7 + "|")
    for count in OPEN_TRANSACTIONS:
        with loaded(stock, clients, count), loaded(ours, clients, count):
            speeds = {load: time_rounds(stock, ours, load, clients, rounds) for load in LOADS}
        times = {load: quartiles(both) for load, both in speeds.items()}
        doubtful = [load for load, (low, _, high) in times.items() if low < LEAST_RATIO < high]
        counts = [count_instructions(server, doubtful, count) for server in (stock, ours)]
        counted = zip(doubtful, *counts, strict=True)
        instructions = {load: theirs / mine for load, theirs, mine in counted}
        for load, (low, median, high) in times.items():
            is_headline = load == RECENT_SCAN and count == max(OPEN_TRANSACTIONS)
            wanted = RECENT_SCAN_RATIO if is_headline else LEAST_RATIO
            cell = f"{instructions[load]:.3f}" if load in instructions else ""
            print(
                f"| {count:,} | {load.name} | {median:.2f} | {low:.2f} to {high:.2f} | {cell} "
                f"| {wanted} | {verdict(instructions.get(load, median) >= wanted)} |"
            )
    old, recent = (max(speeds[load])[0].speed for load in (OLD_SCAN, RECENT_SCAN))
    print(f"\nIn its best rounds there, stock scans old rows {old / recent:.2f} times as fast as")
    print("recent ones, which is about what a lookup that cost nothing would gain.")
