"""Check PostgreSQL on mvcckit's C interface, and race it against the stock server."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from checks import run_suites, verify
from history import search_histories
from race import race
from serializable_race import race_at_serializable
from server import Failure, Server, hand_over
from standby import check_cancellations

HERE = Path(__file__).resolve().parent
STAGES = ("suites", "verify", "race")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev postgres", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=STAGES, help="run one stage, and not all")
    parser.add_argument(
        "--clients",
        type=int,
        default=os.cpu_count(),
        help="pgbench's clients in the race (default: one for each core)",
    )
    parser.add_argument("--rounds", type=int, default=15, help="of each load (default: 15)")
    arguments = parser.parse_args()
    if not 1 <= arguments.clients <= 1000:
        parser.error("--clients must be from 1 to 1000")
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    return arguments


def link_servers(build: Path, out: Path) -> None:
    make = ["make", "-s", "-j2", "-C", f"{build}/source/src/backend", "-f", "Makefile"]
    places = [f"KIT={HERE.parent.parent}", f"OUT={out}"]
    targets = [f"{out}/ours", f"{out}/verifying"]
    if subprocess.run([*make, "-f", f"{HERE}/servers.mk", *places, *targets]).returncode != 0:
        raise Failure("cannot build our servers")


def main() -> None:
    arguments = parse_arguments()
    build: Path = arguments.build
    stages = [arguments.only] if arguments.only else STAGES
    if subprocess.run([HERE / "build", build]).returncode != 0:
        raise Failure("cannot build PostgreSQL")

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The planted faults end in a panic.
    with tempfile.TemporaryDirectory(prefix="mvcckit-") as name:
        folder = Path(name)
        (out := folder / "out").mkdir()
        link_servers(build, out)
        hand_over(folder)
        stock = Server.install(build / "stock", build / "stock/bin/postgres", folder / "stock")
        ours = Server.install(build / "stock", out / "ours", folder / "ours")
        verifying = Server.install(build / "stock", out / "verifying", folder / "verifying")
        print(stock.run("postgres", "--version").strip())
        if "suites" in stages:
            run_suites(ours, build / "source")
        if "verify" in stages:
            run_suites(verifying, build / "source")
            standby = Server.install(build / "stock", out / "verifying", folder / "standby")
            verify(verifying, standby)
            check_cancellations(standby, verifying)
            search_histories(verifying)
        if "race" in stages:
            race(stock, ours, arguments.clients, arguments.rounds)
            race_at_serializable(stock, ours, arguments.clients, arguments.rounds)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"postgres: {failure}")
    except KeyboardInterrupt:
        sys.exit("postgres: interrupted")
