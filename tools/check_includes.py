"""Check that every C++ file includes only what its Bazel target declares, and has no back door.

Bazel's sandbox lets a file include the headers of any indirect dependency, and of any library that
the system has installed. Here a header must belong to the file's own target or to a direct
dependency. A room befriends no class of a room that it does not depend on, and no function but an
operator. A part on a table includes nothing of the table's insides but its core.

Standard input is the output of `bazel query --output=xml 'kind(cc_.*, //...)'`.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent

ROOMS = "//include/mvcckit/internal/"
UMBRELLA = "include/mvcckit/mvcckit.h"
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
DEFINITION = re.compile(
    r"\b(?:class|struct) (?:alignas\(.*?\) |\[\[\w+\]\] )?(\w+)\s+(?:final|[:{])"
)
FRIEND = re.compile(r"\s*friend (?!.*operator)(?:(?:class|struct) (?:\w+::)*(\w+))?")
PAST_THE_CORE = re.compile(r'#include "mvcckit/internal/(table/(?!table_core)|horizon/)')

# For a header of another project, the labels that provide it.
LIBRARIES = {
    r"absl/strings/str_format\.h": "@abseil-cpp//absl/strings:str_format",
    r"absl/(container|cleanup|flags|hash)/(\w+)\.h": r"@abseil-cpp//absl/\1:\2",
    r"absl/(\w+)/.*": r"@abseil-cpp//absl/\1:\1",
    r"benchmark/.*": "@google_benchmark//:benchmark",
    r"boost/(\w+)/.*": r"@boost.\1//:boost.\1",
    r"gtest/.*": "@googletest//:gtest(_main)?",
}


@dataclass
class Target:
    sources: set[str]  # Paths from the project's root.
    headers: set[str]
    deps: set[str]  # Labels.


def read_targets(query: ElementTree.Element) -> dict[str, Target]:
    def labels(rule: ElementTree.Element, attribute: str) -> set[str]:
        return {
            label.attrib["value"] for label in rule.iterfind(f"list[@name='{attribute}']/label")
        }

    def paths(rule: ElementTree.Element, attribute: str) -> set[str]:
        named = {label.replace(":", "/").lstrip("/") for label in labels(rule, attribute)}
        return {path for path in named if (ROOT / path).exists()}  # Bazel generates the others.

    return {
        rule.attrib["name"]: Target(
            paths(rule, "srcs"),
            paths(rule, "hdrs") | paths(rule, "textual_hdrs"),
            labels(rule, "deps"),
        )
        for rule in query.iter("rule")
    }


def is_declared(header: str, path: str, files: set[str], deps: set[str]) -> bool:
    for pattern, label in LIBRARIES.items():
        if match := re.fullmatch(pattern, header):
            return any(re.fullmatch(match.expand(label), dep) for dep in deps)
    for folder in (ROOT, ROOT / "include", (ROOT / path).parent):
        if (folder / header).is_file():
            return str((folder / header).resolve().relative_to(ROOT)) in files
    return True  # One of the system's.


def back_doors(rooms: dict[str, Target]) -> Iterator[str]:
    def classes_in(name: str) -> set[str]:
        texts = ((ROOT / path).read_text() for path in rooms[name].headers)
        return {found for text in texts for found in DEFINITION.findall(text)}

    for name, room in rooms.items():
        known = classes_in(name).union(*map(classes_in, room.deps & rooms.keys()))
        for path in sorted(room.headers):
            for number, line in enumerate((ROOT / path).read_text().splitlines(), 1):
                friend = FRIEND.match(line)
                if friend and friend[1] not in known:
                    yield f"{path}:{number}: a friend must be a class of this room or one below"
                if name == ROOMS + "parts:parts" and PAST_THE_CORE.search(line):
                    yield f"{path}:{number}: a part sees a table only through table_core.h"


def faults(targets: dict[str, Target]) -> Iterator[str]:
    for name, target in targets.items():
        if name.startswith(ROOMS):
            for dep in sorted(target.deps):
                if dep.startswith("//:"):  # Anybody can see these, which would undo the layers.
                    yield f"{name}: a room depends on other rooms, and not on {dep}"
        own = target.sources | target.headers
        theirs = {header for dep in target.deps & targets.keys() for header in targets[dep].headers}
        # A public label repeats a header of its room, and the room answers for that header.
        for path in sorted(own - theirs):
            for number, line in enumerate((ROOT / path).read_text().splitlines(), 1):
                include = INCLUDE.match(line)
                if include and not is_declared(include[1], path, own | theirs, target.deps):
                    yield f"{path}:{number}: {name} does not depend directly on {include[1]}"

    rooms = {name: target for name, target in targets.items() if name.startswith(ROOMS)}
    yield from back_doors(rooms)
    housed = {UMBRELLA}.union(*(room.headers for room in rooms.values()))
    for header in sorted(ROOT.glob("include/**/*.h")):
        if str(header.relative_to(ROOT)) not in housed:
            yield f"{header.relative_to(ROOT)}: this header is in no room"


if __name__ == "__main__":
    sys.exit("\n".join(faults(read_targets(ElementTree.parse(sys.stdin).getroot()))) or None)
