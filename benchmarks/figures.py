"""Rewrite the tables in docs/benchmarks.md and the plots in docs/plots from benchmark results.

A table's place is that of the one with the same first heading. Others are left as they are.
"""

import argparse
import re
import sys
from pathlib import Path

import plots
import ratios
from results import BadResultsError, read


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev figures", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON from one host")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parent.parent / "docs")
    arguments = parser.parse_args()
    page = arguments.docs / "benchmarks.md"
    try:
        results = read(arguments.results)
        text = page.read_text()
    except (BadResultsError, OSError) as error:
        sys.exit(str(error))

    for table in ratios.tables(results):
        heading = table[: table.index(" | ") + 2]
        old = re.search(rf"^{re.escape(heading)}.*\n(\|.*\n)*", text, re.MULTILINE)
        if not old:
            sys.exit(f"{page} has no table that starts with '{heading}'; nothing was changed")
        text = text[: old.start()] + table + text[old.end() :]
    page.write_text(text)
    for path in [page, *plots.draw_all(results, arguments.docs / "plots")]:
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
