"""The manual's examples, so that tests run them as they are printed."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(page: str, language: str) -> list[str]:
    """The fenced blocks of one language on a page, in order."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def statements(engine: str) -> list[str]:
    """The SQL for an engine: that under a comment which names it, and that with no comment."""
    every = [it.strip() for block in blocks("fleet.md", "sql") for it in block.split(";\n")]
    return [it for it in every if it and (not it.startswith("--") or it.startswith(f"-- {engine}"))]
