#!/usr/bin/env python3
"""Hold the store's answers against PostgreSQL's.

Read committed and repeatable read must match line for line. At serializable, some serial
order must explain what committed, and no more transactions may fail than on PostgreSQL.
A failure is needless if the same case has no anomaly at repeatable read.
"""

import argparse
import itertools
from pathlib import Path

Line = tuple[list[str], list[str]]  # A step's words, and its result's.
Case = list[Line]


def read_cases(path: Path) -> list[Case]:
    cases: list[Case] = []
    for line in path.read_text().splitlines():
        step, arrow, result = line.partition("->")
        if line == "reset":
            cases.append([])
        elif arrow:
            cases[-1].append((step.split(), result.split()))
    return cases


def committed(case: Case) -> list[Case]:
    lines: dict[str, Case] = {}
    done = []
    for (name, *step), result in case:
        if step[0] == "begin":
            lines[name] = []
        elif step == ["commit"] and result == ["ok"]:
            done.append(lines[name])
        else:
            lines[name].append((step, result))
    return done


def explains(order: list[Case]) -> bool:
    data: dict[int, str] = {}
    for (verb, *args), result in itertools.chain(*order):
        key = int(args[0])
        if verb == "put":
            data[key] = args[1]
        elif verb == "del":
            data.pop(key, None)
        elif verb == "get" and result != [data.get(key, "none")]:
            return False
        elif verb == "scan":
            rows = [f"{k}={data[k]}" for k in sorted(data) if key <= k < int(args[1])]
            if result != (rows or ["none"]):
                return False
    return True


def is_serializable(case: Case) -> bool:
    first, *middle, last = committed(case)
    return any(explains([first, *order, last]) for order in itertools.permutations(middle))


def failures(case: Case) -> int:
    return sum(result == ["conflict"] for _, result in case)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path)
    parser.add_argument("answered", type=Path)
    arguments = parser.parse_args()
    theirs, ours = read_cases(arguments.recorded), read_cases(arguments.answered)
    if [[step for step, _ in c] for c in theirs] != [[step for step, _ in c] for c in ours]:
        parser.error("the answered steps are not the recorded steps")

    # Each case comes three times, from the weakest level to the strongest.
    differ = sum(a != b for i, (a, b) in enumerate(zip(theirs, ours, strict=True)) if i % 3 != 2)
    anomalies = sum(not is_serializable(case) for case in ours[2::3])
    harmless = [i for i in range(1, len(theirs), 3) if is_serializable(theirs[i])]
    print(f"{len(theirs) // 3} cases, {len(harmless)} without an anomaly at repeatable read")
    print(f"{differ} differ at a weaker level; {anomalies} anomalies at serializable")
    failed = []
    for name, side in (("the store", ours), ("PostgreSQL", theirs)):
        failed.append(sum(map(failures, side[2::3])))
        needless = sum(failures(side[i + 1]) > failures(theirs[i]) for i in harmless)
        print(f"{name}: {failed[-1]} failures, and {needless} cases with a needless one")
    return int(differ > 0 or anomalies > 0 or failed[0] > failed[1])


if __name__ == "__main__":
    raise SystemExit(main())
