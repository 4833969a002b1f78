"""Checks that each link in the README and the manual leads to a file, and to a heading in it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


faults, linked = [], set()
for page in PAGES:
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (page.parent / path).resolve() if path else page
        if page == PAGES[0]:
            linked.add(target)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            faults.append(f"{page.name}: {path}#{anchor} leads nowhere")
faults += [f"the README does not list {page.name}" for page in PAGES[1:] if page not in linked]
sys.exit("\n".join(faults) or 0)
