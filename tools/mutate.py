"""Weaken each non-relaxed atomic operation in include/ by one step, and run the models on it.

A mutant is caught if a model fails. It is explained if the comment above it says
'Blind spot "NAME"' and tests/model has a litmus test of that name. Any other survives, and then
this fails. It works on a copy, and changes nothing in the project.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "tests/model"
COMPILER = ["g++", "-std=c++20", "-O1", "-U_FORTIFY_SOURCE", f"-I{ROOT}"]
ABSEIL = ["absl_flat_hash_map", "absl_flat_hash_set", "absl_inlined_vector"]

OPERATION = re.compile(r"(?:\.|->)(load|store|exchange|fetch_\w+|compare_exchange_\w+)\(")
ORDER = re.compile(r"(?<=std::memory_order_)(?:acquire|release|acq_rel|seq_cst)")

# An endless loop does not count: it may only be an execution that is longer than the step limit.
FAILURE = re.compile(r"^\| (.*?) \|.*\| (?:USER ASSERT FAILED|DATA RACE|DEADLOCK), WHICH")

# These pass on their caller's order.
WRAPPERS = {"atomic_u64.h", "locked_cell.h", "x86_cells.h"}


@dataclass(frozen=True)
class Mutant:
    header: Path  # Relative to the project's root.
    text: str
    description: str
    blind_spot: str | None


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


def mutants_of(header: Path) -> Iterator[Mutant]:
    text = (ROOT / header).read_text()
    # Comments become spaces, so that an offset means the same in both.
    code = re.sub(r"//.*", lambda comment: " " * len(comment[0]), text)
    for call in OPERATION.finditer(code):
        rest = code[call.start() : code.index(";", call.end())]
        if header.name not in WRAPPERS and "std::memory_order_" not in rest:
            sys.exit(f"{header}: write out std::memory_order_* in {rest}")
        if OPERATION.search(arguments_at(code, call.end())):
            sys.exit(f"{header}: an order cannot be told to its call if calls nest, as in {rest}")
    for order in ORDER.finditer(code):
        before, after = text[: order.start()], text[order.end() :]
        operation = OPERATION.findall(code, 0, order.start())[-1]
        line = before.count("\n") + 1
        # Everything since the previous statement: the operation and the comment above it.
        statement = re.split(r"[;{}]\n", before)[-1]
        excuse = re.search(r'Blind spot "([^"]+)"', statement)
        for replacement in weaker(order[0], operation):
            description = f"{header}:{line} {operation} {order[0]} -> {replacement}"
            yield Mutant(header, before + replacement + after, description, excuse and excuse[1])


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Builder:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.libraries = output_of(["pkg-config", "--libs-only-l", *ABSEIL]).split()
        self.checker = scratch / "checker.o"
        compiler = [*COMPILER, f"-I{ROOT}/include"]
        output_of([*compiler, "-O2", "-c", f"{MODELS}/checker.cc", "-o", str(self.checker)])
        self.includes = {
            source: output_of([*compiler, "-MM", str(source)]).split()
            for source in sorted(MODELS.glob("*_model.cc"))
        }

    def models_for(self, mutant: Mutant) -> list[Path]:
        """Return the models that reach the mutant's header, the likeliest to catch it first."""
        include = f'#include "{mutant.header.relative_to("include")}"'
        words = [*mutant.header.stem.split("_"), "table"]
        sources = sorted(
            (s for s in self.includes if str(ROOT / mutant.header) in self.includes[s]),
            key=lambda s: [include not in s.read_text(), *(word not in s.name for word in words)],
        )
        # No model can see into a blind spot, so running them all would only take time.
        return sources[:1] if mutant.blind_spot else sources

    def first_failure(self, mutant: Mutant | None) -> str | None:
        """Run the mutant's models; without a mutant, all of them."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        shutil.copytree(ROOT / "include", folder / "include")
        program = str(folder / "models")
        if mutant:
            (folder / mutant.header).write_text(mutant.text)
        for source in self.models_for(mutant) if mutant else self.includes:
            inputs = [str(source), str(self.checker), *self.libraries]
            output_of([*COMPILER, f"-I{folder}/include", *inputs, "-o", program])
            with subprocess.Popen([program], stdout=subprocess.PIPE, text=True) as run:
                for line in run.stdout or []:
                    if caught := FAILURE.match(line):
                        run.kill()
                        return caught[1]
            if run.returncode != 0:
                sys.exit(f"{source.name} ended with status {run.returncode}, but no check failed")
        return None


def judge(builder: Builder, mutant: Mutant) -> str:
    litmus_tests = (MODELS / "litmus_model.cc").read_text()
    if model := builder.first_failure(mutant):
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
    headers = sorted(path.relative_to(ROOT) for path in ROOT.glob("include/**/*.h"))
    mutants = [m for header in headers for m in mutants_of(header) if only.search(m.description)]
    if not mutants:
        parser.error(f"no mutant's description matches {only.pattern!r}")

    with tempfile.TemporaryDirectory() as scratch:
        builder = Builder(Path(scratch))
        # If a model fails as it is, every mutant would seem caught.
        if model := builder.first_failure(None):
            sys.exit(f'the model "{model}" fails without any mutation')
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            count = Counter(pool.map(lambda mutant: judge(builder, mutant), mutants))
    print(", ".join(f"{count[v]} {v}" for v in ("caught", "explained", "surviving")))
    return 1 if count["surviving"] else 0


if __name__ == "__main__":
    sys.exit(main())
