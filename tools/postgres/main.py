"""Check PostgreSQL on mvcckit's C interface, and race it against the stock server."""

import argparse
import os
import subprocess
from pathlib import Path

from checks import run_suites, verify
from engine_trial import Failure, parse_arguments, trial
from history import search_histories
from race import race
from serializable_race import race_at_serializable
from server import Server, hand_over
from standby import check_cancellations

HERE = Path(__file__).resolve().parent


def link_servers(build: Path, out: Path) -> None:
    make = ["make", "-s", "-j2", "-C", f"{build}/source/src/backend", "-f", "Makefile"]
    places = [f"KIT={HERE.parent.parent}", f"OUT={out}"]
    targets = [f"{out}/ours", f"{out}/verifying"]
    if subprocess.run([*make, "-f", f"{HERE}/servers.mk", *places, *targets]).returncode != 0:
        raise Failure("cannot build our servers")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev postgres", description=__doc__)
    parser.add_argument(
        "--clients",
        type=int,
        default=os.cpu_count(),
        help="pgbench's clients in the race (default: one for each core)",
    )
    arguments = parse_arguments(parser, ("suites", "verify", "race"))
    if not 1 <= arguments.clients <= 1000:
        parser.error("--clients must be from 1 to 1000")
    build, stages = arguments.build, arguments.stages
    with trial("postgres", build) as folder:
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
    main()
