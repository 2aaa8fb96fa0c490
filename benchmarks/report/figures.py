"""Write benchmark results as tables in results/benchmarks.md, and as plots in plots/.

Where that page exists, each table replaces the one with the same first heading, and the results
must cover every target. Elsewhere the page is new, and has whatever was measured.
"""

import argparse
import re
import sys
from pathlib import Path

import plots
import ratios
from results import BadResultsError, Results, read
from targets import TARGETS, ratios_for


def updated(page: Path, results: Results) -> str:
    missing = dict.fromkeys(target.work for target in TARGETS if not ratios_for(target, results))
    if missing:
        raise BadResultsError(
            f"{page} needs results for {', '.join(missing)}; "
            "add their files, or give --docs a new directory"
        )
    text = page.read_text()
    for table in ratios.tables(results):
        heading = table[: table.index(" | ") + 2]
        old = re.search(rf"^{re.escape(heading)}.*\n(\|.*\n)*", text, re.MULTILINE)
        if not old:
            raise BadResultsError(f"{page} has no table that starts with '{heading}'")
        text = text[: old.start()] + table + text[old.end() :]
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev figures", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON from one host")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[2] / "docs")
    arguments = parser.parse_args()
    page = arguments.docs / "results/benchmarks.md"
    try:
        results = read(arguments.results)
        text = updated(page, results) if page.exists() else "\n".join(ratios.tables(results))
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(text)
    except (BadResultsError, OSError) as error:
        sys.exit(str(error))
    for path in [page, *plots.draw_all(results, arguments.docs / "plots")]:
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
