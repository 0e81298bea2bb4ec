"""Runs the manual's and the docstrings' examples, each in an empty directory."""

import doctest
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import ulmc

ROOT = Path(__file__).parent.parent
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md")), *GUIDES]


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return "\n".join(re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def run_python(page, folder):
    (folder / "page.py").write_text(blocks(page, "python"), "utf-8")
    command = [sys.executable, "-W", "error::RuntimeWarning", "page.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


def run_shell(page, folder):
    """Run a page's commands on a free port, and stop any server that they leave."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n" + blocks(page, "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-e", "-c", script.replace("8765", port)],
        cwd=folder,
        env=os.environ | {"PATH": path, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p not in GUIDES], ids=lambda p: p.name
)
def test_a_page_s_examples_run(page, tmp_path):
    run_python(page, tmp_path)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs(page, tmp_path):
    if "curl" in blocks(page, "sh") and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    run_python(page, tmp_path)
    if not blocks(page, "sh"):
        return
    if os.name != "posix":
        pytest.skip("its Python ran, but its other commands are for a POSIX shell")
    printed = run_shell(page, tmp_path)
    if page.stem == "service":
        assert '"counted":true' in printed.replace(" ", "")


@pytest.mark.parametrize("name", ulmc.__all__)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(ulmc, name).__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 0
    assert failed == 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in ulmc.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_importing_loads_nothing_heavy():
    heavy = "{'pandas', 'matplotlib', 'pyarrow', 'sqlalchemy', 'tqdm'}"
    code = f"import sys, ulmc; print(*{heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
