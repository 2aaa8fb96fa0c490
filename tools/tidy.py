"""Run clang-tidy on the given files, with the flags in compile_flags.txt.

Most of its time goes into the headers. So the tests are joined into one file, and so are the models
and the benchmarks, since each of those has a namespace of its own. They are joined as text, because
some checks pass over included files.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FLAGS = (ROOT / "compile_flags.txt").read_text().split()


def complaints(file: Path) -> str:
    command = ["clang-tidy-22", "--quiet", "--config-file=.clang-tidy", str(file), "--", *FLAGS]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    return f"{run.stdout}{run.stderr}{file}: clang-tidy failed\n" if run.returncode else ""


def check(files: list[Path]) -> str:
    if len(files) == 1:
        return complaints(files[0])
    lines = [
        (f"{file}:{number}", line)
        for file in files
        for number, line in enumerate(file.read_text().splitlines(keepends=True), 1)
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(line for _, line in lines)
        joined.flush()
        found = complaints(Path(joined.name))
    return re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda at: lines[int(at[1]) - 1][0], found)


def main() -> int:
    units: defaultdict[str, list[Path]] = defaultdict(list)
    for file in map(Path, sys.argv[1:]):
        has_namespace = f"::{file.stem} {{\n" in file.read_text()
        units[file.stem.split("_")[-1] if has_namespace else str(file)].append(file)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = "".join(pool.map(check, sorted(units.values(), key=len, reverse=True)))
    sys.stderr.write(found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
