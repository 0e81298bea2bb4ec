"""Runs the Python blocks of the README and of each page, in order, in an empty directory."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ulmc

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p)], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), "utf-8")
    command = [sys.executable, "-W", "error::RuntimeWarning", "page.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in ulmc.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_importing_loads_nothing_heavy():
    code = "import sys, ulmc; print(*{'pandas', 'matplotlib', 'pyarrow', 'tqdm'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
