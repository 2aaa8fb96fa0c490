#!/usr/bin/env python3
"""Writes docs/reference/ from the public headers. With --check it only compares.

Doxygen says which names are public and where they are. Their signatures and comments are copied
from those lines. A comment is the // block directly above a declaration or, except for a class or
function, the one after it. An overload directly below another may share its comment.

Prints each name without a comment and each page that is out of date, and then exits with 1.
"""

import functools
import itertools
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, parse

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = ROOT / "include/mvcckit"
PAGES = ROOT / "docs/reference"
HEADERS = sorted(path.name for path in INCLUDE.glob("*.h"))
# The manual's groups, each with its parts. A part has a page, a title and its headers.
GROUPS = {
    "The four primitives": {
        "atomic_u64": ("64-bit atomics and locks", "atomic_u64 lock"),
        "xid_set": ("The set of xids", "xid_set"),
        "snapshot_cache": (
            "The snapshot cache and its horizon",
            "snapshot_cache pinned_snapshot horizon pin standing_pin",
        ),
        "invalidation_ring": ("The invalidation ring", "invalidation_ring subscriber_registry"),
    },
    "Their companions": {
        "snapshot": ("Snapshots and xids", "snapshot flat_snapshot snapshot_text verdict xid"),
        "waiters": ("Waiters", "waiters"),
        "shared_memory": ("Shared memory", "shared_memory owner"),
        "errors": ("Errors and versions", "result misuse version"),
    },
    "Tables": {
        "table": (
            "Both tables and their readers",
            "transaction_table table table_reader table_options begin_result",
        ),
        "csn_table": ("The table with CSNs", "csn_table csn_snapshot"),
    },
    "Parts on a table": {
        "clean_up": (
            "Garbage collection",
            "census background read_pin expirable_reader diagnosis reader_id",
        ),
        "commit_log": ("The commit log", "commit_log"),
        "log": ("The commit queue and followers", "commit_queue follower log_checkpoint lsn"),
        "snapshot_import": ("Exports and imports", "snapshot_import"),
    },
    "Serializable": {
        "ssi": ("SSI", "ssi ssi_reads conflict"),
        "predicate_locks": ("Predicate locks", "predicate_locks predicate_lock_types"),
    },
    "All joined": {
        "transaction": (
            "The manager and its transactions",
            "transaction_manager connection scoped_transaction transaction_reads "
            "transaction_writes transaction_types",
        ),
        "catalog_cache": ("The catalog cache", "catalog_cache"),
    },
    "C": {
        "c_api": ("The C interface", "c_api c_base c_table c_reader c_clean_up c_flat c_ring"),
        "c_ssi": ("SSI in C", "c_ssi"),
    },
}
UMBRELLA = "mvcckit.h"
# These define classes that public aliases name. Their members are shown under the alias.
ALIASED = ["internal/base/spin_lock.h", "internal/predicate_locks/scan_cursor.h"]

DOXYFILE = """
RECURSIVE = YES
EXTRACT_ALL = YES
EXTRACT_STATIC = YES
PREDEFINED = __cplusplus
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
HAVE_DOT = NO
QUIET = YES
WARNINGS = NO
"""
HIDDEN = r"\[\[gnu::.*?\]\] ?|, gnu::\w+| ?MVCCKIT_INTERNAL_LIFETIME_BOUND"
# A public member whose comment starts like this is left out.
FOR_PARTS = "For the library's own parts."
CONFUSES_DOXYGEN = r'(?m)^MVCCKIT_INTERNAL_EXPLAINED\([^"]*".*"\)|(?<!define )MVCCKIT_CHECKED'
# What signatures show in place of internal names.
PUBLIC_NAMES = {
    r"WideXid(s?)": r"Xid\g<1>64",
    r"Checked<Xid>|Given": "Xid",
    r"CheckedSpan<Xid>|GivenSpan": "std::span<const Xid>",
    r"PolicyArgument": "AtomicU64Policy",
    r"LockArgument": "Lockable",
    r"XidArgument": "XidType",
    r"HasCore(?= auto)": "AnyTable",
    r"KeyArgument": "LockKey",
    r"SourceArgument": "SnapshotSource",
    r"PinArgument": "class",  # An AtomicU64Policy or an EnginePin.
}
INDEX = """# Reference

`tools/dev reference` writes these pages from the headers' comments. C++ names are in the namespace
`mvcckit`, and `mvcckit/mvcckit.h` includes them all. Do not name anything in `internal` yourself.

Signatures use two shorthands, which are not names in the library. An `Xid64` parameter takes a
64-bit xid: a `std::uint64_t`, a literal, or anything that converts to a 64-bit integer. An `Xids64`
parameter takes whatever converts to `std::span<const std::uint64_t>`. Passing 32-bit xids to either
does not compile, so widen them with `widen_xid`. A class whose `Xid` is 64-bit checks the same.
"""


@dataclass
class Entry:
    """A public declaration. `kind` is Doxygen's word for it, and lines count from zero."""

    name: str
    kind: str
    header: str
    line: int
    members: list["Entry"] = field(default_factory=list)

    def __post_init__(self) -> None:
        lines, code = source(self.header), code_of(self.header)
        unfinished = re.compile(r'\s*[^#\s].*[^;{}:]$(?<!"\))')
        while self.kind not in ("define", "enumvalue") and unfinished.match(code[self.line - 1]):
            self.line -= 1  # To the template head or the return type.
        text = declaration("\n".join(code[self.line :]), self.kind)
        self.is_hidden = bool(re.search(r"= (default|delete)$", text))
        self.comment = comment_above(lines, self.line)
        self.is_hidden |= "".join(self.comment).startswith(FOR_PARTS)
        last = self.line + text.count("\n")
        if not self.comment and self.kind not in ("class", "struct", "function"):
            self.comment = comment_after(lines, last)
        # A forward declaration may have the default template arguments.
        head = rf"(template <[^;{{}}]*=[^;{{}}]*>)\s(class|struct) {re.escape(self.name)};"
        if self.kind in ("class", "struct") and (ahead := re.search(head, "\n".join(code))):
            text = ahead[1] + text[text.index(f"\n{ahead[2]} ") :]
        self.signature = tidy(text) + ("" if self.kind in ("define", "enumvalue") else ";")


@functools.cache
def source(header: str) -> list[str]:
    return (INCLUDE / header).read_text(encoding="utf-8").splitlines()


@functools.cache
def code_of(header: str) -> list[str]:
    """The header's lines, without comments and hidden attributes."""
    dropped = rf'("(?:\\.|[^"\\])*")|//.*|{HIDDEN}'
    return [re.sub(dropped, r"\1", line).rstrip() for line in source(header)]


def declaration(code: str, kind: str) -> str:
    """The declaration with which `code` starts, without its body or semicolon."""
    ends = {
        "define": r"(?<!\\)\n",
        "enumvalue": r"[,}]",
        "function": r"[;{]|(?<=\s):\s",
    }.get(kind, r"[;{]" if kind in ("class", "struct", "enum") else ";")
    for end in re.finditer(ends, code):
        text = code[: end.start()]
        is_balanced = sum(map(text.count, "({")) == sum(map(text.count, ")}"))
        if is_balanced and not (kind == "function" and text.endswith("= ")):
            return text.rstrip()
    raise ValueError(f"this declaration has no end: {code[:100]}")


def tidy(text: str) -> str:
    text = re.sub(r" =\s+MVCCKIT_INTERNAL_.*", "", text)
    for name, shown in PUBLIC_NAMES.items():
        text = re.sub(rf"(?:internal::)?\b(?:{name})(?!\w)", shown, text)
    # Renaming spoils the alignment of wrapped parameters, so they are joined or plainly indented.
    lines: list[str] = []
    for line in textwrap.dedent(text).splitlines():
        if not (lines and lines[-1].endswith((",", "("))):
            lines.append(line)
        elif len(joined := f"{lines[-1]} {line.strip()}".replace("( ", "(")) < 100:
            lines[-1] = joined
        else:
            lines.append(f"    {line.strip()}")
    return "\n".join(lines)


def comment_above(lines: list[str], line: int) -> list[str]:
    opening = re.sub(r"\S.*", "", lines[line]) + "//"
    block = itertools.takewhile(lambda text: text.startswith(opening), reversed(lines[:line]))
    return [text[len(opening) + 1 :] for text in block if "NOLINT" not in text][::-1]


def comment_after(lines: list[str], line: int) -> list[str]:
    column = lines[line].find("  // ")
    if column < 0 or "NOLINT" in lines[line]:
        return []
    more = itertools.takewhile(lambda text: text.startswith(" " * column), lines[line + 1 :])
    return [text[column + 5 :] for text in [lines[line], *more] if text[column:].startswith("  //")]


def run_doxygen() -> list[Element]:
    with tempfile.TemporaryDirectory() as directory:
        for header in HEADERS + ALIASED:
            code = "\n".join(code_of(header)) + "\n"
            copy = Path(directory, header)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(CONFUSES_DOXYGEN, lambda cut: "\n" * cut[0].count("\n"), code))
        subprocess.run(["doxygen", "-"], input=DOXYFILE, text=True, cwd=directory, check=True)
        files = sorted(Path(directory).glob("xml/*.xml"))
        return [compound for path in files for compound in parse(path).findall("compounddef")]


def locate(element: Element, name: str) -> Entry:
    (place,) = element.findall("location")
    is_defined = "bodystart" in place.attrib and element.tag == "compounddef"
    file, line = ("bodyfile", "bodystart") if is_defined else ("file", "line")
    return Entry(name, element.attrib["kind"], place.attrib[file], int(place.attrib[line]) - 1)


def members_of(scope: Element, compounds: dict[str, Element], prefix: str) -> Iterator[Entry]:
    """The public names in a file, namespace or class, each with its own members."""
    inside = "" if scope.get("kind") == "file" else f"{scope.findtext('compoundname')}::"
    for full_name, compound in compounds.items():
        name = full_name.removeprefix(inside)
        is_inner = full_name == inside + name and "::" not in name
        if is_inner and compound.get("prot", "public") == "public":
            entry = locate(compound, prefix + name)
            entry.members = in_order(members_of(compound, compounds, f"{entry.name}::"))
            yield entry
    tags = {*compounds, *(name.text for name in scope.findall("*/memberdef[@kind='enum']/name"))}
    for member in scope.findall("sectiondef/memberdef[@prot='public']"):
        name = member.findtext("name", "")
        is_guide = member.get("kind") == "function" and inside + name in compounds
        is_typedef = not inside and member.get("kind") == "typedef" and name in tags
        is_private_macro = re.fullmatch(r"MVCCKIT_(INTERNAL_.*|.*_H_)", name)
        if member.get("kind") == "friend" or is_guide or is_typedef or is_private_macro:
            continue
        entry = locate(member, prefix + name)
        line = entry.line
        for value in member.findall("enumvalue"):  # Doxygen gives these no location.
            name, code = value.findtext("name", ""), code_of(entry.header)
            line = next(n for n in range(line, len(code)) if re.search(rf"\b{name}\b", code[n]))
            entry.members.append(Entry(name, "enumvalue", entry.header, line))
        alias = re.search(r"\busing \w+ =\s+internal::(\w+)", entry.signature)
        if alias and (target := compounds.get(f"mvcckit::internal::{alias[1]}")) is not None:
            entry.members = in_order(members_of(target, compounds, f"{entry.name}::"))
            for inner in flatten(entry.members):
                inner.name = inner.name.replace(alias[1], name)
                inner.signature = inner.signature.replace(alias[1], name)
        is_internal_constructor = entry.header in ALIASED and inside.endswith(f"::{name}::")
        if not entry.is_hidden and not is_internal_constructor:
            yield entry


def in_order(entries: Iterator[Entry]) -> list[Entry]:
    unique = {(entry.header, entry.line, entry.name): entry for entry in entries}
    return [unique[key] for key in sorted(unique)]


def flatten(entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield entry
        if entry.kind != "enum":
            yield from flatten(entry.members)


def markdown(comment: list[str]) -> Iterator[str]:
    """A comment's paragraphs, and its indented lines as blocks."""
    special = r"(`[^`]*`)|([\\`*<>\[\]&|~#$]|(?<![^\W_])_|_(?![^\W_]))"
    for part in re.split(r"(?m)(^  .*(?:\n+  .*)*)", "\n".join(comment)):
        if part.startswith("  "):
            yield f"```text\n{textwrap.dedent(part)}\n```"
        elif part.strip():
            yield re.sub(special, lambda match: match[1] or f"\\{match[2]}", part.strip())


def introduction(header: str) -> list[str]:
    return list(markdown(comment_above(source(header), source(header).index(""))))


def note_before(entry: Entry) -> Iterator[str]:
    """A comment that a blank line parts from the declaration. One that opens with ---- is bold."""
    lines = source(entry.header)
    blank = entry.line - len(entry.comment) - 1
    if not lines[blank]:
        opening = re.sub(r"\S.*", "", lines[entry.line])
        note = comment_above([*lines[:blank], opening], blank)
        yield from (re.sub(r"^---- (.*)", r"---\n\n**\1**", part) for part in markdown(note))


def overloads(entries: list[Entry]) -> list[list[Entry]]:
    """Groups the declarations that share a comment."""
    groups: list[list[Entry]] = []
    for entry in entries:
        is_attached = not entry.comment and source(entry.header)[entry.line - 1]
        if groups and groups[-1][0].name == entry.name and is_attached:
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def links_to(part: str, entries: list[Entry]) -> Iterator[tuple[str, str]]:
    """A link for each heading, by GitHub's rule for anchors."""
    seen: Counter[str] = Counter()
    for name, _ in itertools.groupby(entry.name for entry in flatten(entries)):
        slug = re.sub(r"[^\w -]", "", name.lower()).replace(" ", "-")
        yield name, f"[`{name}`]({part}.md#{slug}{f'-{seen[slug]}' if seen[slug] else ''})"
        seen[slug] += 1


def section(header: str, entries: list[Entry], links: dict[str, str]) -> Iterator[str]:
    yield f"## `{header}`"
    yield f"Include [`mvcckit/{header}`](../../include/mvcckit/{header})."
    yield from introduction(header)
    heading = ""
    for group in overloads(list(flatten(entries))):
        entry = group[0]
        yield from note_before(entry)
        if heading != (heading := entry.name):
            yield f"{'#' * (3 + heading.count('::'))} `{heading}`"
        code = "\n".join(overload.signature for overload in group)
        values = entry.members if entry.kind == "enum" else []
        if entry.kind == "enum":
            body = "".join(f"\n  {value.signature}," for value in values) + "\n" * bool(values)
            code = f"{code[:-1]} {{{body}}};"
        elif code.startswith("typedef struct") and entry.members:
            code = f"{code[:-1]} {{ /* the fields below */ }};"
        if code.startswith("typedef") and entry.members:
            code = f"{code[:-1]} {entry.name};"
        yield f"```{'c' if header.startswith('c_') else 'c++'}\n{code}\n```"
        yield from markdown(entry.comment)
        if values:
            yield "\n".join(
                f"- `{v.name}`: {' '.join(markdown(v.comment))}".strip() for v in values
            )
        for base in re.findall(r"(?:[:,]\s+public|^struct \w+ :)\s+(\w+)", code, re.MULTILINE):
            if base in links:
                yield f"It also has the members of {links[base]}."


def headers_in(part: str) -> list[str]:
    _, names = next(parts[part] for parts in GROUPS.values() if part in parts)
    return [f"{name}.h" for name in names.split()]


def link_to(header: str, page: str = "") -> str:
    return f"[`{header}`]({page}#{header.replace('.', '')})"


def page(
    part: str, title: str, declared: dict[str, list[Entry]], links: dict[str, str]
) -> Iterator[str]:
    yield f"# {title}"
    yield " | ".join(["[Index](README.md)", *map(link_to, headers_in(part))])
    for header in headers_in(part):
        yield from section(header, declared.get(header, []), links)


def index(declared: dict[str, list[Entry]], links: dict[str, str]) -> Iterator[str]:
    yield INDEX.strip()
    for group, parts in GROUPS.items():
        yield f"## {group}"
        yield "\n".join(
            f"- [{title}]({part}.md): "
            + ", ".join(link_to(header, f"{part}.md") for header in headers_in(part))
            for part, (title, _) in parts.items()
        )
    yield "## Names"
    names = {entry.name for entries in declared.values() for entry in entries}
    yield "\n".join(f"- {links[name]}" for name in sorted(names, key=lambda n: (n.lower(), n)))


def main() -> int:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: tools/reference.py [--check]")
    titles = {part: title for parts in GROUPS.values() for part, (title, _) in parts.items()}
    placed = {UMBRELLA, *(header for part in titles for header in headers_in(part))}
    if strays := [name for name in HEADERS if name not in placed]:
        sys.exit("\n".join(f"include/mvcckit/{name}: no part has it" for name in strays))
    found = {element.findtext("compoundname", ""): element for element in run_doxygen()}
    kinds = ("class", "struct", "union", "concept")
    compounds = {name: element for name, element in found.items() if element.get("kind") in kinds}
    scopes = [found[name] for name in ["mvcckit", *HEADERS]]
    top = in_order(entry for scope in scopes for entry in members_of(scope, compounds, ""))
    declared = {name: list(group) for name, group in itertools.groupby(top, lambda e: e.header)}
    shown = {
        part: [entry for header in headers_in(part) for entry in declared.get(header, [])]
        for part in titles
    }
    links = dict(reversed([link for item in shown.items() for link in links_to(*item)]))
    parts = {f"{part}.md": page(part, title, declared, links) for part, title in titles.items()}
    parts["README.md"] = index(declared, links)

    named = [group[0] for group in overloads(list(flatten(top)))]
    named += [value for entry in named if entry.kind == "enum" for value in entry.members]
    faults = [
        f"include/mvcckit/{entry.header}:{entry.line + 1}: {entry.name} has no comment"
        for entry in in_order(entry for entry in named if not entry.comment)
    ]
    for name in sorted({*parts, *(path.name for path in PAGES.glob("*.md"))}):
        path = PAGES / name
        old = path.read_text(encoding="utf-8") if path.exists() else None
        new = "\n\n".join(parts[name]) + "\n" if name in parts else None
        if old != new and sys.argv[1:]:
            state = "missing" if old is None else "extra" if new is None else "stale"
            faults.append(f"docs/reference/{name}: the page is {state}; run tools/dev reference")
        elif new is None:
            path.unlink()
        elif old != new:
            PAGES.mkdir(parents=True, exist_ok=True)
            path.write_text(new, encoding="utf-8")
    sys.stderr.writelines(f"{fault}\n" for fault in faults)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
