"""Read Google Benchmark's JSON."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

# Each contender's figure. A time is for one operation on one thread.
Row = dict[str, float]


class BadResultsError(Exception):
    pass


@dataclass
class Results:
    # By "Work, unit" and then by parameters.
    works: dict[str, dict[str, Row]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(dict))
    )
    # What the runs recorded about their host.
    context: dict[str, object] = field(default_factory=dict)

    def rows(self, work: str, pattern: str = ".*") -> dict[str, Row]:
        """Return the rows whose parameters match, with their numbers in ascending order."""
        rows = self.works.get(work, {})
        in_order = sorted(rows, key=lambda text: re.sub(r"\d+", lambda n: n[0].zfill(9), text))
        return {name: rows[name] for name in in_order if re.fullmatch(pattern, name)}


def add_file(results: Results, path: Path) -> None:
    document = json.loads(path.read_text())
    for key in ("cpu", "cores_used"):
        ours, theirs = document["context"][key], results.context.get(key)
        if theirs not in (None, ours):
            raise BadResultsError(f"{path} is from another host: {key} is {ours}, not {theirs}")
    results.context = document["context"] | results.context
    cores = int(document["context"]["cores_used"])
    runs = document["benchmarks"]
    for run in sorted(runs, key=lambda r: (r["family_index"], r["per_family_instance_index"])):
        if run.get("error_occurred"):
            results.context["cut_short"] = "time ran out, so some figures are missing"
            continue
        if run.get("aggregate_name", "median") != "median":
            continue
        name = re.sub(r"/real_time|/(iterations|min_time):[\d.]+", "", run["run_name"])
        work, contender, parameters = name.split("/", 2)
        if run["threads"] > cores:
            parameters += f" on {cores} cores"
        if "items_per_second" in run:
            nanoseconds = 1e9 * run["threads"] / run["items_per_second"]
            results.works[f"{work}, ns"][parameters][contender] = nanoseconds
        # Other figures are counters named "Work, unit" or "Work, unit/contender".
        for counter, value in run.items():
            if ", " in counter:
                figure_name, _, named = counter.partition("/")
                results.works[figure_name][parameters][named or contender] = value


def read(paths: list[Path]) -> Results:
    results = Results()
    for path in paths:
        try:
            add_file(results, path)
        except OSError as error:
            raise BadResultsError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
            raise BadResultsError(f"{path} is not from these benchmarks: {error!r}") from error
    return results
