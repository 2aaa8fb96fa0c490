"""Weaken each non-relaxed atomic operation in include/ by one step, and run the models on it.

A mutant is caught if a model fails. It is explained if the comment above it says
'Blind spot "NAME"' and tests/model has a litmus test of that name. Any other survives, and then
this fails. It works on a copy, and changes nothing in the project.

The models are compiled once, with each order replaced by a call that weakens it if the environment
says so. That call also reports its first use, so a mutant runs only the models that reach it.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "tests/model"
COMPILER = ["g++", "-std=c++20", "-O2", "-U_FORTIFY_SOURCE", f"-I{ROOT}"]
ABSEIL = ["absl_flat_hash_set", "absl_inlined_vector"]

OPERATION = re.compile(r"(?:\.|->)(load|store|exchange|fetch_\w+|compare_exchange_\w+)\(")
ORDER = re.compile(r"std::memory_order_(acquire|release|acq_rel|seq_cst)")

# An endless loop does not count: it may only be an execution that is longer than the step limit.
FAILURE = re.compile(
    r"^\| (.*?) \|.*\| (?:USER ASSERT FAILED|DATA RACE|DEADLOCK), WHICH", re.MULTILINE
)

# These pass on their caller's order.
WRAPPERS = {"atomic_u64.h", "locked_cell.h", "x86_cells.h"}


# Most models that catch a mutant do so at once, so each gets a short turn first. In seconds.
TURNS = [0.2, 2, 3600]

SWITCH = """
#include <atomic>
#include <cstdio>
#include <cstdlib>

template <int kSite>
std::memory_order order_at(std::memory_order usual, std::memory_order first,
                           std::memory_order second) {
  static const std::memory_order order = [&] {
    std::fprintf(stderr, "site %d\\n", kSite);
    if (std::atoi(std::getenv("SITE")) != kSite) return usual;
    return std::atoi(std::getenv("CHOICE")) == 0 ? first : second;
  }();
  return order;
}
"""


@dataclass(frozen=True)
class Mutant:
    site: int  # Numbers the orders in the library.
    choice: int  # Among the orders that are one step weaker.
    description: str
    blind_spot: str | None


@dataclass(frozen=True)
class Run:
    """How one model ended."""

    seconds: float
    sites: set[int]
    failure: str | None


def weaker(order: str, operation: str) -> list[str]:
    if order == "seq_cst":
        return [{"load": "acquire", "store": "release"}.get(operation, "acq_rel")]
    return ["acquire", "release"] if order == "acq_rel" else ["relaxed"]


def arguments_at(code: str, start: int) -> str:
    """Return what lies between the parenthesis just before `start` and its partner."""
    depth, end = 1, start
    while depth:
        depth += {"(": 1, ")": -1}.get(code[end], 0)
        end += 1
    return code[start : end - 1]


def with_switches(header: Path, mutants: list[Mutant]) -> str:
    """Return the header with a switch at each order, and add those orders' mutants."""
    text = (ROOT / header).read_text()
    # Comments become spaces, so that an offset means the same in both.
    code = re.sub(r"//.*", lambda comment: " " * len(comment[0]), text)
    for call in OPERATION.finditer(code):
        rest = code[call.start() : code.index(";", call.end())]
        if header.name not in WRAPPERS and "std::memory_order_" not in rest:
            sys.exit(f"{header}: write out std::memory_order_* in {rest}")
        if OPERATION.search(arguments_at(code, call.end())):
            sys.exit(f"{header}: an order cannot be told to its call if calls nest, as in {rest}")

    def switch(order: re.Match[str]) -> str:
        before = text[: order.start()]
        operation = OPERATION.findall(code, 0, order.start())[-1]
        line = before.count("\n") + 1
        # Everything since the previous statement: the operation and the comment above it.
        statement = re.split(r"[;{}]\n", before)[-1]
        excuse = re.search(r'Blind spot "([^"]+)"', statement)
        site, choices = len(mutants), weaker(order[1], operation)
        for choice, replacement in enumerate(choices):
            description = f"{header}:{line} {operation} {order[1]} -> {replacement}"
            mutants.append(Mutant(site, choice, description, excuse and excuse[1]))
        orders = (f"std::memory_order_{name}" for name in (order[1], choices[0], choices[-1]))
        return f"::order_at<{site}>({', '.join(orders)})"

    return ORDER.sub(switch, code)


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(scratch: Path, pool: ThreadPoolExecutor) -> Path:
    """Compile the models on the headers in `scratch`, and return the program."""
    includes = (f'#include "{source}"\n' for source in sorted(MODELS.glob("*_model.cc")))
    (scratch / "models.cc").write_text(SWITCH + "".join(includes))
    compiler = [*COMPILER, f"-I{scratch}/include"]

    def compile_one(source: Path) -> str:
        output_of([*compiler, "-c", str(source), "-o", made := f"{scratch}/{source.stem}.o"])
        return made

    objects = pool.map(compile_one, [scratch / "models.cc", MODELS / "checker.cc"])
    libraries = output_of(["pkg-config", "--libs-only-l", *ABSEIL]).split()
    output_of([*compiler, *objects, *libraries, "-o", f"{scratch}/models"])
    return scratch / "models"


def run(program: Path, model: int, mutant: Mutant | None, seconds: float) -> Run | None:
    """Run the model with that number, which is one of very many shards. None if time runs out."""
    site, choice = (mutant.site, mutant.choice) if mutant else (-1, 0)
    settings = {
        "TEST_TOTAL_SHARDS": 10**6,
        "TEST_SHARD_INDEX": model,
        "SITE": site,
        "CHOICE": choice,
    }
    env = {"TEST_SHARD_STATUS_FILE": os.devnull} | {k: str(v) for k, v in settings.items()}
    start = time.monotonic()
    try:
        done = subprocess.run(program, env=env, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return None
    failure = FAILURE.search(done.stdout)
    if done.returncode != 0 and not failure and (done.returncode != 1 or not mutant):
        sys.exit(f"model {model} ended with status {done.returncode}, but no check failed")
    sites = {int(site) for site in re.findall(r"^site (\d+)", done.stderr, re.MULTILINE)}
    return Run(time.monotonic() - start, sites, failure and failure[1])


def unmutated(program: Path, pool: ThreadPoolExecutor) -> list[Run]:
    def check(model: int) -> Run:
        done = run(program, model, None, TURNS[-1])
        # If a model fails as it is, every mutant would seem caught.
        if not done or done.failure:
            sys.exit(f"model {model} fails without any mutation: {done}")
        return done

    return list(pool.map(check, range(len(output_of([str(program), "--list"]).splitlines()))))


def catcher(program: Path, models: list[Run], mutant: Mutant) -> str | None:
    left = [number for number, model in enumerate(models) if mutant.site in model.sites]
    left.sort(key=lambda number: models[number].seconds)
    # No model can see into a blind spot, so running them to the end would only take time.
    for seconds in TURNS[:1] if mutant.blind_spot else TURNS:
        for number in left.copy():
            if done := run(program, number, mutant, seconds):
                if done.failure:
                    return done.failure
                left.remove(number)
    return None


def judge(program: Path, models: list[Run], mutant: Mutant) -> str:
    litmus_tests = (MODELS / "litmus_model.cc").read_text()
    if model := catcher(program, models, mutant):
        verdict, reason = "caught", f' by "{model}"'
    elif mutant.blind_spot and f'"blind spot: {mutant.blind_spot}"' in litmus_tests:
        verdict, reason = "explained", f' by the blind spot "{mutant.blind_spot}"'
    else:
        verdict, reason = "surviving", ""
    print(f"{mutant.description}: {verdict}{reason}", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev mutate", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regex for mutants' descriptions")
    only = re.compile(parser.parse_args().only)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        mutants: list[Mutant] = []
        for header in sorted(path.relative_to(ROOT) for path in ROOT.glob("include/**/*.h")):
            copy = Path(scratch, header)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(with_switches(header, mutants))
        mutants = [mutant for mutant in mutants if only.search(mutant.description)]
        if not mutants:
            parser.error(f"no mutant's description matches {only.pattern!r}")
        program = build(Path(scratch), pool)
        models = unmutated(program, pool)
        count = Counter(pool.map(lambda mutant: judge(program, models, mutant), mutants))
    print(", ".join(f"{count[v]} {v}" for v in ("caught", "explained", "surviving")))
    return 1 if count["surviving"] else 0


if __name__ == "__main__":
    sys.exit(main())
