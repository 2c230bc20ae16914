"""Writes and joins the parts of a report, which are Markdown."""

from __future__ import annotations

import re

CUT_NOTICE = "\n\n_The rest is left out here. The run's artifacts have all of it._"
# The bytes that each part may need besides its text: the notice, the end of a folded table, and blank lines.
OVERHEAD = len(CUT_NOTICE) + 20


def code(text: str) -> str:
    """Shows text literally, within a line."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return fence + padding + " ".join(text.splitlines()) + padding + fence


def code_block(text: str) -> str:
    """Shows text literally. Unlike a fenced block, an indented one can be cut at any line."""
    return "\n".join("    " + line for line in text.splitlines())


def joined(parts: list[str], max_bytes: int) -> str:
    """Joins parts within a limit. Each may use an equal share, and what a short one leaves goes to the longer ones."""
    parts = [part.strip("\n") for part in parts[: max_bytes // (2 * OVERHEAD)]]
    shortest_first = sorted(range(len(parts)), key=lambda index: len(parts[index].encode()))
    for done, index in enumerate(shortest_first):
        parts[index] = cut(parts[index], max_bytes // (len(parts) - done) - OVERHEAD)
        max_bytes -= len(parts[index].encode()) + 2
    return "\n\n".join(parts)


def cut(part: str, max_bytes: int) -> str:
    """Keeps the whole lines that fit."""
    if len(part.encode()) <= max_bytes:
        return part
    kept = part.encode()[:max_bytes].rpartition(b"\n")[0].decode()
    is_folded = kept.count("<details>") > kept.count("</details>")
    return kept + ("\n\n</details>" if is_folded else "") + CUT_NOTICE
