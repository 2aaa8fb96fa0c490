"""Check WiredTiger on an mvcckit table, and race it against the stock engine."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from engine_trial import Failure, parse_arguments, trial, verdict

HERE = Path(__file__).resolve().parent

PYTHON_TESTS = ("txn", "prepare", "nsnap", "timestamp", "checkpoint")
# These write gigabytes, to test the log and the sizes of rows.
TOO_LARGE = ("test_txn13",)
# The suite's tearDown asks unittest for errors in a way that Python 3.11 has dropped. It only keeps
# a failed test's files then, and unittest reports the failure itself.
RUNNER = """
import os, runpy, sys, unittest
unittest.TestCase._feedErrorsToResult = lambda *arguments: None
unittest.case._Outcome.errors = []
sys.argv.pop(0)
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
"""
C_TESTS = (
    ("checkpoint", "-T3", "-tm"),
    ("checkpoint", "-T6", "-tl"),
    ("checkpoint", "-T6", "-tr", "-cnamed"),
    ("checkpoint", "-T3", "-tm", "-W3", "-r2", "-x", "-n100000", "-k100000"),
    ("wt2323_join_visibility",),
    ("wt2535_insert_race",),
)

PATIENCE = 600  # Seconds for one program.
SEEDS = range(1, 7)
STEPS = 100_000
CACHE_NOISE = 1.05  # The cache's size depends on where a round of clean-up falls.


@dataclass(frozen=True)
class Load:
    name: str
    rows: int = 20_000
    session_max: int = 1100
    idle: int = 0
    writing: int = 0
    old_snapshots: int = 0
    wanted: float = 0.98

    def arguments(self, transactions: int) -> tuple[int, ...]:
        others = (self.idle, self.writing, self.old_snapshots)
        return (transactions, self.rows, self.session_max, *others)


LOADS = (
    Load("none"),
    Load("1,000 idle", idle=1000),
    Load("100 writing", writing=100),
    Load("1,000 writing", writing=1000, wanted=8),
    Load("one old snapshot, 100 hot rows, `session_max=33000`", 100, 33_000, old_snapshots=1),
)


def run(*command: object, folder: Path | None = None, **variables: str) -> str:
    """Run a program in `folder`, or else in an empty one, and return all that it has printed."""
    words = [str(word) for word in command]
    limits = ["timeout", str(PATIENCE), "setpriv", "--pdeathsig=KILL"]
    with tempfile.TemporaryDirectory(prefix="mvcckit-") as empty:
        done = subprocess.run(
            [*limits, *words],
            cwd=folder or empty,
            env={"PATH": os.environ["PATH"], **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    if done.returncode != 0:
        tail = "\n".join(done.stdout.splitlines()[-40:])
        raise Failure(f"{' '.join(words)} ended with the status {done.returncode}:\n{tail}")
    return done.stdout


def run_suites(out: Path, source: Path) -> None:
    suite = source / "test/suite"
    files = sorted(path.stem for name in PYTHON_TESTS for path in suite.glob(f"test_{name}*.py"))
    files = [name for name in files if name not in TOO_LARGE]

    def run_file(name: str) -> int:
        runner = (sys.executable, "-Bc", RUNNER, suite / "run.py")
        output = run(*runner, "-D", f"{name}.d", name, folder=out)
        skipped = sum(map(int, re.findall(r"skipped=(\d+)", output)))
        return int(re.findall(r"Ran (\d+) test", output)[0]) - skipped

    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:  # They often sleep.
        cases = sum(pool.map(run_file, files))
    print(f"ours, Python suite: {cases:,} cases in {len(files)} files passed")
    for program, *flags in C_TESTS:
        run(out / program, *flags)
    print(f"ours, tests in C: {len(C_TESTS)} runs passed")


def answers(program: Path, seed: int, fault: str = "") -> list[str]:
    """Freed memory is overwritten, so that a version which has gone too early reads wrongly."""
    return run(program, seed, STEPS, MALLOC_PERTURB_="165", MVCCKIT_FAULT=fault).splitlines()


def difference(program: Path, stock: dict[int, list[str]], fault: str = "") -> str | None:
    for seed, theirs in stock.items():
        try:
            ours = answers(program, seed, fault)
        except Failure as failure:
            return str(failure).splitlines()[0].removeprefix(f"{program.parent}/")
        for step, (mine, right) in enumerate(zip(ours, theirs, strict=True)):
            if mine != right:
                return f"step {step} of seed {seed} gave '{mine}' for '{right}'"
    return None


def cache_sizes(program: Path, fault: str = "") -> list[int]:
    return [int(size) for size in run(program, MVCCKIT_FAULT=fault).split()]


def compare(out: Path) -> None:
    stock = {seed: answers(out / "stock_mix", seed) for seed in SEEDS}
    kinds = Counter(re.sub(r"[-\d ]*$", "", line) for lines in stock.values() for line in lines)
    # The faulty program has no fault unless it is given one.
    if found := difference(out / "our_mix", stock) or difference(out / "faulty_mix", stock):
        raise Failure(f"ours differs from stock: {found}")
    print(
        f"mix: ours agrees with stock in {kinds.total():,} steps, with {kinds['prepare']:,} "
        f"prepares, {kinds['begin snapshot=n']:,} transactions on named snapshots and "
        f"{kinds['checkpoint']:,} checkpoints"
    )
    for fault in ("lookup", "horizon", "pin"):
        if not (found := difference(out / "faulty_mix", stock, fault)):
            raise Failure(f"the mix did not notice a planted {fault} fault")
        print(f"mix, planted {fault} fault: noticed, as {found}")

    sizes = zip(
        ("between its tables", "at its flush"),
        cache_sizes(out / "stock_slow_checkpoint"),
        cache_sizes(out / "our_slow_checkpoint"),
        cache_sizes(out / "faulty_slow_checkpoint", "background"),
        strict=True,
    )
    for place, theirs, ours, faulty in sizes:
        summary = (
            f"a checkpoint stopped {place}: the cache peaks at {theirs / 1e6:.2f} MB in stock, "
            f"{ours / 1e6:.2f} in ours, and {faulty / 1e6:.2f} without the main horizon"
        )
        if not ours <= theirs * CACHE_NOISE < faulty:
            raise Failure(summary)
        print(summary)
    try:
        cache_sizes(out / "faulty_slow_checkpoint", "horizon")
    except Failure:
        print("a checkpoint stopped, planted horizon fault: noticed by a reader")
    else:
        raise Failure("the readers beside a checkpoint did not notice a planted horizon fault")


def instructions(program: Path, load: Load, transactions: int = 10_000) -> float:
    callgrind = ("valgrind", "--tool=callgrind", "--toggle-collect=work")
    output = run(*callgrind, program, *load.arguments(transactions))
    return int(re.findall(r"Collected : (\d+)", output)[0]) / (2 * transactions)


def race(out: Path, rounds: int) -> None:
    stock, ours = programs = (out / "stock_load", out / "our_load")
    print("\nStock over ours, for one transaction: instructions, and the median CPU time of")
    print(f"{rounds} rounds with its quartiles. Above 1, ours is faster.\n")
    print("| other sessions | instructions | ratio | wanted | | CPU µs | ratio | quartiles |")
    print("| --- " * 8 + "|")
    for load in LOADS:
        times: dict[Path, list[float]] = {stock: [], ours: []}
        for turn in range(rounds):
            for program in programs[:: 1 if turn % 2 else -1]:
                times[program].append(float(run(program, *load.arguments(50_000))) / 1000)
        ratios = [theirs / mine for theirs, mine in zip(times[stock], times[ours], strict=True)]
        low, median, high = statistics.quantiles(ratios, method="inclusive")
        theirs, mine = (instructions(program, load) for program in programs)
        print(
            f"| {load.name} | {theirs:,.0f} / {mine:,.0f} | {theirs / mine:.3f} | {load.wanted} "
            f"| {verdict(theirs / mine >= load.wanted)} "
            f"| {statistics.median(times[stock]):.1f} / {statistics.median(times[ours]):.1f} "
            f"| {median:.2f} | {low:.2f} to {high:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev wiredtiger", description=__doc__)
    arguments = parse_arguments(parser, ("suites", "compare", "race"))
    build, chosen = arguments.build, arguments.stages
    with trial("wiredtiger", build) as out:
        places = {
            "KIT": HERE.parent.parent,
            "BUILD": build,
            "PYTHON_INCLUDE": sysconfig.get_path("include"),
        }
        make = ("make", "-s", f"-j{os.cpu_count()}", "-f", HERE / "programs.mk")
        run(*make, *(f"{key}={value}" for key, value in places.items()), *chosen, folder=out)
        print("WiredTiger 3.2.1, which is from 2019")
        if "suites" in chosen:
            run_suites(out, build / "ours")
        if "compare" in chosen:
            compare(out)
        if "race" in chosen:
            race(out, arguments.rounds)


if __name__ == "__main__":
    main()
