#!/usr/bin/env python3
"""Checks the Markdown pages at the root and in docs/ against the rest of the repository.

Each c or cpp block must be consecutive lines of one source file under examples/, whatever their
indentation, except in docs/reference/. Each relative link must name a file or directory in the
repository, and its #anchor a heading there. Prints FILE:LINE: for each fault, and exits with 1 if
there is any.
"""

import functools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parent.parent
REFERENCE = ROOT / "docs/reference"  # Its blocks are signatures from the headers.

FENCE = re.compile(r"(`{3,}|~{3,})\s*([^`\s]*)[^`]*")
HEADING = re.compile(r"^ {0,3}#{1,6} +(.*?)(?: +#+)? *$", re.MULTILINE)
# A code span may wrap, but ends with its paragraph.
CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(?:.|\n(?!\n))+?(?<!`)\1(?!`)")
# The target of [text](target), or of a line that is [name]: target.
LINK = re.compile(r"(?:\]\(\s*|^ {0,3}\[[^\]^]+\]: +)(?:<([^>]*)>|([^\s)]+))", re.MULTILINE)
EXTERNAL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")

Fault = tuple[int, str]  # A line number and a message.


@dataclass
class Block:
    """A fenced block, without its fences or indentation."""

    start: int  # The number of the opening fence's line.
    fence: str
    language: str
    lines: list[str] = field(default_factory=list)
    closed: bool = False


@dataclass
class Page:
    prose: str  # Blocks are blanked, so that line numbers stay right.
    blocks: list[Block]


@functools.cache
def read_page(path: Path) -> Page:
    prose: list[str] = []
    blocks: list[Block] = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        text = line.strip()
        prose.append("")
        if blocks and not (block := blocks[-1]).closed:
            if text.startswith(block.fence) and not text.strip(block.fence[0]):
                block.closed = True
            else:
                block.lines.append(text)
        elif opening := FENCE.fullmatch(text):
            blocks.append(Block(number, opening[1], opening[2].lower()))
        else:
            prose[-1] = line
    return Page("\n".join(prose), blocks)


def anchors(page: Page) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    found: set[str] = set()
    for heading in HEADING.findall(page.prose):
        text = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = slug = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


def as_text(lines: list[str]) -> str:
    """Joins lines so that `in` matches only whole ones, whatever their indentation."""
    return "".join(f"\n{line.strip()}" for line in lines) + "\n"


def block_faults(path: Path, page: Page, sources: list[str]) -> Iterator[Fault]:
    for block in page.blocks:
        if not block.closed:
            yield block.start, "this block is never closed"
        elif block.language in ("c", "cpp", "c++") and not path.is_relative_to(REFERENCE):
            for count, line in enumerate(block.lines, 1):
                start = as_text(block.lines[:count])
                if not any(start in source for source in sources):
                    yield block.start + count, f"the block departs from examples/ at: {line}"
                    break


def link_fault(path: Path, link: str) -> str | None:
    name, _, anchor = (unquote(part) for part in link.partition("#"))
    base = ROOT if name.startswith("/") else path.parent
    target = (base / name.lstrip("/")).resolve() if name else path
    if not target.is_relative_to(ROOT):
        return "leaves the repository"
    if not target.exists():
        return "names no file"
    if anchor and (target.suffix != ".md" or anchor not in anchors(read_page(target))):
        return "names no heading"
    return None


def link_faults(path: Path, page: Page) -> Iterator[Fault]:
    prose = CODE_SPAN.sub(lambda span: re.sub(r".", "_", span[0]), page.prose)
    for match in LINK.finditer(prose):
        link = match[1] or match[2] or ""
        if not EXTERNAL.match(link) and (fault := link_fault(path, link)):
            yield prose.count("\n", 0, match.end()) + 1, f"the link {link} {fault}"


def main() -> int:
    sources = [
        as_text(path.read_text(encoding="utf-8").splitlines())
        for path in (ROOT / "examples").rglob("*")
        if path.suffix in (".c", ".cc", ".h")
    ]
    status = 0
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]):
        page = read_page(path)
        for line, message in sorted([*block_faults(path, page, sources), *link_faults(path, page)]):
            print(f"{path.relative_to(ROOT)}:{line}: {message}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
