"""Run clang-tidy on the given files, with the flags in compile_flags.txt.

Most of its time goes into the headers. So a folder's tests, models or benchmarks, each of which has
a namespace of its own, are joined into one file. They are joined as text, because some checks pass
over included files. If that file fails, its parts are checked again for their line numbers.
"""

import os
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
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(file.read_text() for file in files)
        joined.flush()
        found = complaints(Path(joined.name))
    return found and ("".join(map(complaints, files)) or found)


def main() -> int:
    units: defaultdict[Path, list[Path]] = defaultdict(list)
    for file in map(Path, sys.argv[1:]):
        has_namespace = f"::{file.stem} {{\n" in file.read_text()
        units[file.parent if has_namespace else file].append(file)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = "".join(pool.map(check, sorted(units.values(), key=len, reverse=True)))
    sys.stderr.write(found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
