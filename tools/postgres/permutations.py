"""Judges the permutations of an isolation test whose output is not the expected one.

Such a permutation may refuse no more sessions than the stock server does, and have no other kind of
error. It also needs a serial order of the sessions that committed, in which each step prints the
same and the tables end the same. The isolation tester runs those orders, and the permutation
again, from a copy of the spec.
"""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from engine_trial import Failure
from server import Server

REFUSAL = "could not serialize access due to read/write dependencies"

# One more session, whose step prints what the tables hold.
LOOK = """
session judge
setup {
  CREATE OR REPLACE FUNCTION pg_temp.digest(relation regclass, OUT digest text) AS $$ BEGIN
    EXECUTE format('SELECT md5(string_agg(r::text, '' '' ORDER BY r::text)) FROM %s r', relation)
      INTO digest;
  END $$ LANGUAGE plpgsql;
}
step look {
  SELECT relname, pg_temp.digest(oid) FROM pg_class
  WHERE relkind IN ('r', 'm') AND relnamespace = 'public'::regnamespace ORDER BY 1;
}
"""

Steps = tuple[str, ...]


@dataclass
class Spec:
    """Each session's setup is a step here, so that it can be part of a serial order."""

    text: str = ""
    sessions: dict[str, list[str]] = field(default_factory=dict)
    sql: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Spec":
        spec = cls()
        found = re.findall(r'#.*|(\{[^}]*\}|"[^"]*"|\w+)', path.read_text())
        words = itertools.takewhile(lambda word: word != "permutation", filter(None, found))
        session, teardown = "", ""
        for word in words:
            if word == "session":
                spec.text += f"{teardown}session {(session := next(words).strip(chr(34)))}\n"
                spec.sessions[session], teardown = [], ""
                spec.add_step(session, f"end_{session}", "{ ROLLBACK; }")
            elif word == "step" or (word == "setup" and session):
                name = next(words).strip('"') if word == "step" else f"setup_{session}"
                spec.add_step(session, name, next(words))
            elif session:
                teardown = f"teardown {next(words)}\n"
            else:
                spec.text += f"{word} {next(words)}\n"
        spec.text += teardown + LOOK
        return spec

    def add_step(self, session: str, name: str, block: str) -> None:
        self.text += f'step "{name}" {block}\n'
        self.sessions[session].append(name)
        self.sql[name] = block

    def whole(self, permutation: Steps) -> Steps:
        setups = (f"setup_{session}" for session in self.sessions)
        ends = (f"end_{session}" for session in self.sessions)
        return (*(step for step in setups if step in self.sql), *permutation, *ends, "look")

    def committed(self, steps: Steps, output: dict[str, str]) -> list[Steps]:
        """The steps of each session that has no error, and that leaves no transaction open."""
        found = []
        for names in self.sessions.values():
            its = tuple(step for step in steps if step in names)
            sql = " ".join(self.sql[step] for step in its[:-1]).upper()
            is_open = re.search(r"\b(BEGIN|START)\b(?!.*\b(COMMIT|END)\b)", sql, re.DOTALL)
            if not is_open and not any("ERROR:" in output[step] for step in its):
                found.append(its)
        return found


def outputs_in(text: str) -> list[tuple[Steps, str]]:
    parts = re.split(r"^starting permutation: (.*)\n", text, flags=re.MULTILINE)
    return [(tuple(a.split()), b.strip()) for a, b in zip(parts[1::2], parts[2::2], strict=True)]


def errors_in(output: str) -> set[str]:
    """Each kind of error, other than the echo of an earlier one."""
    found = re.findall(r"ERROR: +(?!current transaction is aborted)(\S.*)", output)
    return {re.sub(r'".*"', "", error) for error in found}


def by_step(output: str) -> dict[str, str]:
    """What each step has printed, without any sign of its waiting."""
    printed: dict[str, str] = defaultdict(str)
    parts = re.split(r"^step (\w+): ", output, flags=re.MULTILINE)
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        printed[name] += re.sub(
            r"<waiting \.\.\.>|<\.\.\. completed>|^\w+: WARNING.*|\s", "", text, flags=re.MULTILINE
        )
    return printed


def play(server: Server, tester: Path, spec: Spec, runs: set[Steps]) -> dict[Steps, dict[str, str]]:
    lines = ("permutation " + " ".join(f'"{step}"' for step in steps) for steps in sorted(runs))
    file = server.script("spec", spec.text + "\n".join(lines) + "\n")
    output = server.run("/bin/sh", "-c", 'exec "$0" dbname=postgres <"$1"', tester, file)
    return {steps: by_step(text) for steps, text in outputs_in(output)}


def first_difference(spec: Spec, first: dict[str, str], second: dict[str, str]) -> str | None:
    """Skip a session that fails in both runs. One that a commit wakes can go on before SSI has
    heard of that commit, and is then refused at a later step."""
    for names in spec.sessions.values():
        if all(any("ERROR:" in run.get(step, "") for step in names) for run in (first, second)):
            continue
        for step in names:
            if step in first and first[step] != second[step]:
                return step
    return None


def without_serial_order(
    server: Server, folder: Path, name: str, given: dict[Steps, str]
) -> list[Steps]:
    """`folder` is a copy of the suite's. `given` has each permutation's output, if known."""
    spec, tester = Spec.read(folder / f"specs/{name}.spec"), folder / "isolationtester"
    played = play(server, tester, spec, set(map(spec.whole, given)))
    for steps, output in given.items():
        if step := first_difference(spec, by_step(output), played[spec.whole(steps)]):
            raise Failure(f"{name}, {' '.join(steps)}: a second run differs at {step}")
    orders = {
        steps: [
            (*itertools.chain(*order), "look")
            for order in itertools.permutations(spec.committed(steps, output))
        ]
        for steps, output in played.items()
    }
    serial = play(server, tester, spec, set(itertools.chain(*orders.values())))
    return [
        steps
        for steps, output in played.items()
        if not any(all(serial[o][step] == output[step] for step in o) for o in orders[steps])
    ]


def judge(server: Server, folder: Path, name: str) -> Counter[str]:
    """Count the test's differing permutations, and the refusals in them."""
    expected, ours = (
        outputs_in((folder / kind / f"{name}.out").read_text()) for kind in ("expected", "results")
    )
    if [steps for steps, _ in expected] != [steps for steps, _ in ours]:
        raise Failure(f"{name} has not run the expected permutations")
    counts: Counter[str] = Counter()
    differing = {}
    for (steps, theirs), (_, mine) in zip(expected, ours, strict=True):
        if mine == theirs:
            continue
        is_worse = mine.count(REFUSAL) > theirs.count(REFUSAL) or errors_in(mine) - errors_in(
            theirs
        )
        if is_worse or REFUSAL not in theirs:
            raise Failure(f"{name}, {' '.join(steps)}: ours gave\n{mine}\nand stock\n{theirs}")
        differing[steps] = mine
        counts.update(permutations=1, stock=theirs.count(REFUSAL), ours=mine.count(REFUSAL))
    if not differing:
        raise Failure(f"{name} has failed outside its permutations")
    if anomalies := without_serial_order(server, folder, name, differing):
        raise Failure(f"{name}, {' '.join(anomalies[0])}: no serial order gives this output")
    return counts


def check_the_judge(server: Server, folder: Path) -> None:
    """Without SSI, the suite's simplest write skew has to be found, and its serial twin not."""
    spec = (folder / "specs/simple-write-skew.spec").read_text()
    (folder / "specs/weak.spec").write_text(spec.replace("SERIALIZABLE", "REPEATABLE READ"))
    given = [("rwx1", "rwx2", "c1", "c2"), ("rwx1", "c1", "rwx2", "c2")]
    found = without_serial_order(server, folder, "weak", dict.fromkeys(given, ""))
    if [steps[2:6] for steps in found] != given[:1]:
        raise Failure(f"at repeatable read, the search for a serial order has refused {found}")
