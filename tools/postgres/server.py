"""Runs PostgreSQL's programs in a private folder, where its servers listen and nowhere else."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine_trial import Failure


def start(
    command: Sequence[str | Path], folder: Path, output: Path, **variables: str
) -> subprocess.Popen[bytes]:
    """Start a program that ends when this one does, however that happens."""
    # PostgreSQL refuses to run as root.
    user = ["--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []
    # Nothing is inherited, since the user's PG variables could name another server.
    environment = {"PATH": os.defpath, "LC_ALL": "C", "HOME": str(folder), **variables}
    with output.open("wb") as file:
        return subprocess.Popen(
            ["setpriv", *user, "--pdeathsig=QUIT", *command],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def hand_over(folder: Path) -> None:
    """Give a folder to the user who runs the programs."""
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", "nobody:", folder], check=True)


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"waited five minutes for {what}")
        time.sleep(0.05)


def tail(file: Path) -> str:
    return "\n".join(file.read_text(errors="replace").splitlines()[-40:])


@dataclass(frozen=True)
class Server:
    """One build of PostgreSQL. Its folder holds its installation, data, socket and log."""

    folder: Path

    @classmethod
    def install(cls, stock: Path, program: Path, folder: Path) -> "Server":
        shutil.copytree(stock, folder, symlinks=True, ignore=shutil.ignore_patterns("include"))
        shutil.copy(program, folder / "bin/postgres")
        hand_over(folder)
        return cls(folder)

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    def start(
        self, output: Path, program: str | Path, *arguments: str | Path, **variables: str
    ) -> subprocess.Popen[bytes]:
        """`program` is one of the installation's, or an absolute path."""
        return start(
            [self.folder / "bin" / program, *arguments],
            self.folder,
            output,
            LD_LIBRARY_PATH=str(self.folder / "lib"),
            PGDATA=str(self.data),
            PGDATABASE="postgres",
            PGHOST=str(self.folder),
            PGUSER="postgres",
            **variables,
        )

    def run(self, program: str | Path, *arguments: str | Path) -> str:
        output = self.folder / "output.log"
        if self.start(output, program, *arguments).wait() != 0:
            raise Failure(f"{Path(program).name} failed on {self.folder.name}:\n{tail(output)}")
        return output.read_text()

    def sql(self, *statements: str) -> str:
        commands = [f"--command={statement}" for statement in statements]
        return self.run("psql", "-XAtq", "--set=ON_ERROR_STOP=1", *commands).strip()

    def script(self, name: str, text: str) -> Path:
        path = self.folder / f"{name}.sql"
        path.write_text(text)
        hand_over(path)
        return path

    def mix(self, scripts: dict[str, tuple[int, str]]) -> list[str]:
        """Return pgbench's flags for these scripts, each of which has a weight."""
        return [f"-f{self.script(name, text)}@{weight}" for name, (weight, text) in scripts.items()]

    def copy_of(self, primary: "Server") -> None:
        """Make the database a standby of one that is running."""
        shutil.rmtree(self.data, ignore_errors=True)
        flags = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        self.run("pg_basebackup", f"--host={primary.folder}", f"--pgdata={self.data}", *flags)

    def erase(self) -> None:
        """Make an empty database."""
        shutil.rmtree(self.data, ignore_errors=True)
        self.run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")

    @contextmanager
    def running(
        self, *settings: str, under: Sequence[str] = (), **variables: str
    ) -> Iterator[None]:
        fixed = ("listen_addresses=", f"unix_socket_directories={self.folder}", "fsync=off")
        flags = [f"--{setting}" for setting in (*fixed, "restart_after_crash=off", *settings)]
        server = self.start(self.log, *under, self.folder / "bin/postgres", *flags, **variables)

        def is_ready() -> bool:
            if server.poll() is not None:
                raise Failure(f"the server {self.folder.name} did not start:\n{tail(self.log)}")
            return "ready to accept" in self.log.read_text()

        try:
            wait_until("the server to start", is_ready)
            yield
            server.send_signal(signal.SIGINT)
            if server.wait() != 0 or re.search("PANIC|terminated by signal", self.log.read_text()):
                raise Failure(f"the server {self.folder.name} has crashed:\n{tail(self.log)}")
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
