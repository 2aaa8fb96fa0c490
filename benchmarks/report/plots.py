"""Draw the docs' plots. One whose figures are not in the results is left out."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter
from results import Results
from targets import OVERVIEW, ratios_for

OURS, LOSS = "#0072b2", "#d55e00"

# Each contender's label, colour and marker.
STYLES = {
    "mvcckit": ("mvcckit", OURS, "o"),
    "csn": ("mvcckit, CsnTable", "#56b4e9", "s"),
    "postgres": ("PostgreSQL's algorithm", LOSS, "^"),
    "innodb": ("InnoDB's algorithm", "#e69f00", "v"),
    "leanstore": ("LeanStore's algorithm", "#009e73", "D"),
    "binary_search": ("InnoDB's algorithm", "#e69f00", "v"),
    "boost": ("Boost's hash set", "#777777", "D"),
    "sinval": ("PostgreSQL's algorithm", LOSS, "^"),
    "rocksdb": ("RocksDB", "#009e73", "^"),
    "wiredtiger": ("WiredTiger", "#cc79a7", "v"),
    "their_table": ("PostgreSQL's table", "#e69f00", "v"),
    "their_set": ("PostgreSQL's lookup", "#cc79a7", "D"),
    "their_ring": ("PostgreSQL's sinval", "#777777", "x"),
    "all_theirs": ("all three", LOSS, "^"),
}

MODELLED_STYLES = {
    "leanstore": STYLES["leanstore"],
    "mvcckit": STYLES["mvcckit"],
    "wiredtiger": ("WiredTiger's algorithm", "#cc79a7", "s"),
    "postgres": STYLES["postgres"],
    "innodb": STYLES["innodb"],
}


@dataclass(frozen=True)
class Panel:
    """The rows of `work` that match `pattern`, against the number that its group captures."""

    title: str
    work: str
    pattern: str
    x_label: str
    y_label: str = "ns, lower is better"
    y_of: Callable[[int, float], float] = lambda _, figure: figure
    logarithmic: bool = True


def scaling(title: str, work: str, argument: str) -> Panel:
    pattern = rf"{argument}/threads:(\d+)"
    unit = "millions a second, higher is better"
    return Panel(title, f"{work}, ns", pattern, "threads", unit, lambda n, ns: 1e3 * n / ns)


PLOTS = {
    "writers": [
        Panel("Commit, begin and snapshot", "Churn, ns", r"(\d+)/threads:1", "writers"),
        Panel("Visibility lookup", "Lookup, ns", r"steady/uniform/(\d+)", "writers"),
    ],
    "threads": [
        scaling("Unchanged snapshot", "Unchanged", "1"),
        scaling("Commit, begin and snapshot", "Churn", "1000"),
        scaling("Commit and begin", "Commits", "1"),
    ],
    "transactions": [
        Panel("TPC-B-like", "Store, ns", r"tpcb/(\d+)/threads:1", "connections", logarithmic=False),
        Panel("Scan", "Store, ns", r"scan/(\d+)/threads:1", "open writers", logarithmic=False),
    ],
    "peers": [
        Panel("Unchanged snapshot", "Peers, ns", r"unchanged/(\d+)", "writers"),
        Panel("Snapshot after a commit", "Peers, ns", r"changed/(\d+)", "writers"),
    ],
}


def draw_panel(axes: Axes, panel: Panel, results: Results) -> None:
    rows = {
        int(re.sub(panel.pattern, r"\1", name)): row
        for name, row in results.rows(panel.work, panel.pattern).items()
    }
    for contender, (label, colour, marker) in STYLES.items():
        xs = [x for x in rows if contender in rows[x]]
        ys = [panel.y_of(x, rows[x][contender]) for x in xs]
        if xs:
            # Dashed and hollow, because it often lies on the other table's line.
            look = {"linestyle": "--", "fillstyle": "none"} if contender == "csn" else {}
            axes.plot(xs, ys, label=label, color=colour, marker=marker, markersize=5)[0].set(**look)
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label, xscale="log")
    axes.set_xticks(list(rows), [f"{x:,}" for x in rows])
    axes.xaxis.set_minor_locator(NullLocator())
    if panel.logarithmic:
        axes.set_yscale("log")
        axes.set_ylim(axes.dataLim.y0 / 2, axes.dataLim.y1 * 2)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.grid(axis="y", color="#e5e5e5")


def panels_figure(panels: list[Panel], results: Results) -> Figure | None:
    for panel in panels:
        # A run that was cut short may have only contenders that are not drawn.
        rows = results.rows(panel.work, panel.pattern).values()
        if not any(contender in row for row in rows for contender in STYLES):
            return None
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    for index, panel in enumerate(panels):
        draw_panel(figure.add_subplot(1, len(panels), index + 1), panel, results)
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    columns = len(lines) if len(lines) < 6 else 3
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def overview_figure(results: Results) -> Figure | None:
    spans = {label: ratios_for(comparison, results) for label, comparison in OVERVIEW.items()}
    spans = {label: ratios for label, ratios in spans.items() if ratios}
    if not spans:
        return None
    figure = Figure(figsize=(9, 1 + 0.27 * len(spans)), layout="constrained")
    axes = figure.add_subplot()
    for label, cases in sorted(spans.items(), key=lambda item: item[1][0]):
        ratios = [ratio for ratio, _ in cases]
        axes.plot([ratios[0], ratios[-1]], [label, label], color="#bbbbbb", zorder=1)
        axes.scatter(ratios, [label] * len(ratios), 18, [OURS if r >= 1 else LOSS for r in ratios])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="our speed over the best rival's; each dot is one case")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    axes.grid(axis="x", color="#e5e5e5")
    axes.set_axisbelow(True)
    return figure


def cores_figure(page: Path) -> Figure | None:
    """Draw the first table of the model's page, for a transfer of 60 ns."""
    if not page.exists():
        return None
    table = page.read_text().split("\n## ")[1]
    head, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines() if "|" in line)
    rows = [row for row in rows if row[0] == "60"]
    cores = [int(row[1]) for row in rows]
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    axes = figure.add_subplot()
    for name, (label, colour, marker) in MODELLED_STYLES.items():
        rates = [float(row[head.index(name)]) for row in rows]
        axes.plot(cores, rates, label=label, color=colour, marker=marker, markersize=5)
    axes.set(
        xticks=cores[:1] + cores[2:],
        xlabel="modelled cores",
        ylabel="millions a second, higher is better",
    )
    axes.set(
        title="Modelled, not measured: transactions with a snapshot, 1 µs of work and a 1 µs pause"
    )
    axes.grid(axis="y", color="#e5e5e5")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def draw_all(results: Results, directory: Path) -> list[Path]:
    mpl.rcParams["font.size"] = 9
    mpl.rcParams["axes.spines.top"] = mpl.rcParams["axes.spines.right"] = False
    mpl.rcParams["svg.hashsalt"] = "mvcckit"  # The same results give the same files.
    figures = {name: panels_figure(panels, results) for name, panels in PLOTS.items()}
    figures["overview"] = overview_figure(results)
    figures["cores"] = cores_figure(directory.parent / "results/model.md")
    directory.mkdir(exist_ok=True)
    written = []
    for name, figure in figures.items():
        if figure is not None:
            written.append(directory / f"{name}.svg")
            figure.savefig(written[-1], metadata={"Date": None, "Creator": None})
    return written
