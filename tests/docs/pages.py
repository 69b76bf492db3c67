"""The manual's pages, and the blocks of code in them. CONTRIBUTING.md has the conventions."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("VARHOLD_BUILD", "build")
SLOW = os.environ.get("VARHOLD_SLOW") == "1"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]

FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.M)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    marks: dict[str, str]
    text: str

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    def runs(self):
        elsewhere = {"manual", "by", "from"} | (set() if SLOW else {"slow"})
        wanted = self.language in ("sh", "python") or "file" in self.marks
        return wanted and not elsewhere & self.marks.keys()


def blocks_of(page):
    text = page.read_text()
    for match in FENCE.finditer(text):
        language, *marks = match[2].split() or [""]
        yield Block(
            page,
            text.count("\n", 0, match.start()) + 1,
            language,
            dict(mark.partition("=")[::2] for mark in marks),
            re.sub(f"^{match[1]}", "", match[3], flags=re.M),
        )


def prose_of(page):
    return FENCE.sub("", page.read_text())
