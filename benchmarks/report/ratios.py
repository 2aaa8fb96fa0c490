"""Print benchmark results as tables, and hold them against the speed targets."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from results import BadResultsError, Results, read
from targets import TARGETS, ratios_for

HOST = ("cpu", "cores_used", "topology", "numa_nodes", "system", "compiler")
PEERS = ("rocksdb", "wiredtiger")
LATENCIES = ("Store median, ns", "Store p99, ns", "Store p99.9, ns")


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def grid(heading: str, cells: dict[str, dict[str, str]]) -> str:
    names = list(dict.fromkeys(name for row in cells.values() for name in row))
    rows = [[case, *(row.get(name, "") for name in names)] for case, row in cells.items()]
    return markdown([heading, *names], rows)


def store_tables(results: Results) -> Iterator[str]:
    throughput, latency = {}, {}
    for case, times in results.rows("Store, ns").items():
        threads = int(re.findall(r"threads:(\d+)", case)[0])
        throughput[case] = {name: figure(1e6 * threads / ns) for name, ns in times.items()}
        latency[case] = {
            name: " / ".join(figure(results.works[work][case][name]) for work in LATENCIES)
            for name in times
        }
    yield grid("Store, thousands a second", throughput)
    yield grid("Store, median / p99 / p99.9 in ns", latency)


def targets_table(results: Results) -> str:
    rows = []
    for target in TARGETS:
        ratios = ratios_for(target, results)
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
    return markdown(["work", "speed of", "target", "measured", ""], rows)


def tables(results: Results) -> Iterator[str]:
    known = [key for key in (*HOST, *PEERS, "warning", "cut_short") if key in results.context]
    yield markdown(
        ["host", ""], [[key.replace("_", " "), str(results.context[key])] for key in known]
    )
    for work in results.works:
        if work == "Store, ns":
            yield from store_tables(results)
        elif work not in LATENCIES:
            rows = results.rows(work).items()
            yield grid(work, {case: {k: figure(v) for k, v in row.items()} for case, row in rows})
    yield targets_table(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON from one host")
    try:
        print("\n".join(tables(read(parser.parse_args().results))), end="")
    except BadResultsError as error:
        sys.exit(str(error))
