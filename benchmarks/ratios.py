"""Print one benchmark run as tables of nanoseconds, and hold it against the speed targets.

usage: ratios.py RESULTS.json
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# From (work and unit, parameters) to each contender's figure. Times are for one thread's operation.
Results = dict[tuple[str, str], dict[str, float]]

SETS = ("postgres", "binary_search", "abseil", "boost")
TABLES = ("postgres", "innodb")


@dataclass(frozen=True)
class Target:
    """Wherever `parameters` matches, `ours` is `ratio` times as fast as the best of `rivals`.

    The rivals' figures are those at `rivals_at`, if that is given.
    """

    work: str
    parameters: str
    ours: str
    rivals: tuple[str, ...]
    ratio: float
    rivals_at: str = ""


TARGETS = [
    Target("Lookup", "steady/.*", "mvcckit", SETS, 2),
    Target("Lookup", "long/.*", "mvcckit", SETS, 1.25),
    Target("Lookup", ".*/1000", "mvcckit", ("postgres",), 50),
    Target("BuildAndLookup", ".*", "mvcckit", SETS, 1),
    Target("Lookup", ".*", "mvcckit_batch", ("mvcckit",), 1),
    Target("Sparse", ".*", "mvcckit", ("simd_scan", "abseil"), 1 / 1.25),
    Target("Churn", "1000/threads:1", "mvcckit", TABLES, 4),
    Target("Churn", "16/threads:1", "mvcckit", TABLES, 1.5),
    Target("Churn", ".*/threads:1", "mvcckit_one_long", ("mvcckit",), 1 / 1.25),
    Target("Unchanged", ".*/threads:2", "mvcckit", ("postgres",), 10),
    Target("Churn", "10000/threads:1", "csn", ("csn",), 1 / 1.5, "16/threads:1"),
    Target("OneReader", "10000", "csn", ("csn",), 1 / 1.5, "16"),
    Target("Churn", "10000/threads:1", "csn", ("postgres",), 50),
    Target("OneReader", "10000", "csn", ("postgres",), 50),
    Target("Commits", ".*/threads:[12]", "mvcckit", ("postgres",), 1),
    Target("Commits", ".*/threads:[12]", "csn", ("postgres",), 1),
    Target("Snapshots", ".*/threads:1", "csn", ("postgres",), 2),
    Target("Snapshots", ".*/threads:2", "csn", ("postgres",), 2),
    Target("NineToOne", ".*/threads:[12]", "csn", ("postgres",), 2),
    Target("OldRows", "one_old/.*", "csn", ("bitmap",), 1 / 1.25),
    Target("OldRows", "one_old/.*", "bitmap", ("nothing_old",), 1 / 1.25),
    Target("IdlePoll", ".*/threads:2", "mvcckit", ("shared_lock",), 10),
    Target("Publish", ".*", "mvcckit", ("sinval", "boost_spsc"), 10),
    Target("Drain", ".*", "mvcckit", ("sinval",), 1),
    Target("CoveredRead", "relation", "holder", ("three_lookups",), 10),
    Target("CoveredRead", "relation", "session", ("three_lookups",), 10),
    Target("CoveredRead", "tuple", "holder", ("three_lookups",), 1),
    Target("CoveredRead", "tuple", "session", ("three_lookups",), 1),
    Target("Scan", "tree", "serializable", ("repeatable_read",), 1 / 1.05),
    Target("Transfer", ".*/threads:1", "serializable", ("repeatable_read",), 0.6),
    Target("Transfer", ".*/threads:2", "serializable", ("repeatable_read",), 0.6),
    Target("BesideOld", ".*", "after_a_million", ("after_10000",), 0.9),
    # The same instructions, so equal within the noise.
    Target("Atomic.*", ".*/threads:1", "native", ("std_atomic",), 0.95),
]


def read(path: Path) -> Results:
    results: Results = defaultdict(dict)
    runs = json.loads(path.read_text())["benchmarks"]
    for run in sorted(runs, key=lambda r: (r["family_index"], r["per_family_instance_index"])):
        if run.get("aggregate_name", "median") != "median":
            continue
        work, contender, parameters = run["run_name"].replace("/real_time", "").split("/", 2)
        if "items_per_second" in run:
            nanoseconds = 1e9 * run["threads"] / run["items_per_second"]
            results[f"{work}, ns", parameters][contender] = nanoseconds
        # Other figures are counters named "Work, unit" or "Work, unit/contender".
        for counter, value in run.items():
            if ", " in counter:
                figure_name, _, named = counter.partition("/")
                results[figure_name, parameters][named or contender] = value
    return results


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|")


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def natural_order(text: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), text)


def print_times(results: Results) -> None:
    for work in dict.fromkeys(work for work, _ in results):
        rows = {parameters: times for (w, parameters), times in results.items() if w == work}
        contenders = list(dict.fromkeys(name for times in rows.values() for name in times))
        print_table(
            [work, *contenders],
            [
                [parameters, *(figure(rows[parameters].get(name)) for name in contenders)]
                for parameters in sorted(rows, key=natural_order)
            ],
        )


def ratios_for(target: Target, results: Results) -> Iterator[tuple[float, str]]:
    for (work, parameters), times in results.items():
        theirs = results.get((work, target.rivals_at or parameters), {})
        if (
            re.fullmatch(f"{target.work}, ns", work)
            and re.fullmatch(target.parameters, parameters)
            and target.ours in times
            and set(target.rivals) <= theirs.keys()
        ):
            yield min(theirs[rival] for rival in target.rivals) / times[target.ours], parameters


def print_targets(results: Results) -> None:
    rows = []
    for target in TARGETS:
        ratios = sorted(ratios_for(target, results))
        if not ratios:
            continue
        (worst, where), (best, _) = ratios[0], ratios[-1]
        rows.append(
            [
                f"{target.work} {target.parameters}".replace(".*", "*"),
                f"{target.ours} against {', '.join(target.rivals)}"
                + (f" at {target.rivals_at}" if target.rivals_at else ""),
                figure(target.ratio),
                figure(worst) + (f" to {figure(best)}" if len(ratios) > 1 else ""),
                "met" if worst >= target.ratio else f"MISSED at {where}",
            ]
        )
    print_table(["work", "speed of", "target", "measured", ""], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    measured = read(parser.parse_args().results)
    print_times(measured)
    print_targets(measured)
