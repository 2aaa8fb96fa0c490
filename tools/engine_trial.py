"""What the trials on real engines share: their flags, folder, verdicts and end."""

import argparse
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class Failure(Exception):
    """A check has failed, or a program that it needs."""


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def parse_arguments(parser: argparse.ArgumentParser, stages: Sequence[str]) -> argparse.Namespace:
    """Add the common flags. The result has `build`, `rounds` and the chosen `stages`."""
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=stages, help="run one stage, and not all")
    parser.add_argument("--rounds", type=int, default=15, help="of each load (default: 15)")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    arguments.stages = [arguments.only] if arguments.only else stages
    return arguments


@contextmanager
def trial(engine: str, build: Path) -> Iterator[Path]:
    """Build the engine, and yield a folder that is removed even if the trial is interrupted."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # What nohup ignores stays ignored.
            signal.signal(ending, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A planted fault may end in a crash.
    try:
        if subprocess.run([Path(__file__).parent / engine / "build", build]).returncode != 0:
            raise Failure("cannot build the engine")
        with tempfile.TemporaryDirectory(prefix="mvcckit-") as name:
            yield Path(name)
    except Failure as failure:
        sys.exit(f"{engine}: {failure}")
    except KeyboardInterrupt:
        sys.exit(f"{engine}: interrupted")
