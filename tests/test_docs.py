"""Checks the manual's examples, links and option reference.

The code blocks of a page run in order, in a directory that contains `examples/`; see
docs/contributing.md.
"""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from bench.dask_cluster import DaskCluster
from mrfast.job.spec import JOB_ATTRIBUTES
from mrfast.options import OPTION_SPECS, get_option_flags
from tests.support import CLI_COMMAND, ROOT, make_child_environment, run_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLUSTER_ADDRESS = "tcp://head:8786"
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


class PageRunner(ExitStack):
    """Executes a page's code blocks. On exit, it terminates their background processes."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        shutil.copytree(ROOT / "examples", directory / "examples")
        (bin_directory := directory / ".tools").mkdir()
        make = shutil.which("make")
        for name, command in {
            "mrfast": CLI_COMMAND,
            "python": [sys.executable],
            "make": [make, "--dry-run", "-C", str(ROOT)],
        }.items():
            (bin_directory / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (bin_directory / name).chmod(0o755)
        self.environment = make_child_environment(MRFAST_SCHEDULER=str(directory / ".socket"))
        self.environment["PATH"] = f"{bin_directory}:{self.environment['PATH']}"

    def run_code_block(self, language, code):
        if language in ("text", "json") or code.startswith("# Not tested: "):
            return
        if name := re.match(r"# (\w+\.\w+)\n", code):
            (self.directory / name[1]).write_text(code)
        elif language == "python":
            (self.directory / "example.py").write_text(code)
            process = self.run_script("python example.py")
            assert (process.returncode, process.stderr) == (0, ""), code
        elif language == "sh" and code.endswith("&\n"):
            self.start_server(code.removesuffix("&\n"))
        elif language == "sh":
            process = self.run_script(f"set -eo pipefail\n{code}")
            assert process.returncode == 0, code + process.stderr
        else:
            assert language == "console", f"this block needs a language:\n{code}"
            for entry in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                command, expected = entry.split("\n", 1)
                actual = self.run_script(f"exec 2>&1\n{command}").stdout.decode()
                is_match = doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS)
                assert is_match, f"{command}\n{actual}"

    def run_script(self, script):
        options = {"cwd": self.directory, "env": self.environment, "stdin": subprocess.DEVNULL}
        return run_command("bash", "-c", script, **options)

    def start_server(self, command):
        options = {"cwd": self.directory, "env": self.environment, "stderr": subprocess.PIPE}
        server = self.enter_context(subprocess.Popen(["bash", "-c", f"exec {command}"], **options))
        self.callback(server.terminate)
        assert server.stderr.readline().startswith(b"mrfast: scheduling")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if list_code_blocks(page)], ids=lambda p: p.name
)
def test_code_blocks_succeed(page, tmp_path, monkeypatch):
    with PageRunner(tmp_path) as runner:
        address = CLUSTER_ADDRESS
        if any(CLUSTER_ADDRESS in code for _, code in list_code_blocks(page)):
            monkeypatch.setenv("PYTHONPATH", runner.environment["PYTHONPATH"])
            address = runner.enter_context(DaskCluster(1)).address
        for language, code in list_code_blocks(page):
            runner.run_code_block(language, code.replace(CLUSTER_ADDRESS, address))


@parametrize_pages
def test_every_saved_file_is_used(page):
    code = "".join(code for _, code in list_code_blocks(page))
    saved = re.findall(r"^# (\w+\.\w+)$", code, re.MULTILINE)
    assert [name for name in saved if code.count(name) < 2] == []


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@parametrize_pages
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


@parametrize_pages
def test_named_source_files_exist(page):
    paths = re.findall(r"`((?:mrfast|csrc|tests|bench)/[\w./]*)`", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_readme_links_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert linked == {page.name for page in PAGES[1:]}


def test_every_option_is_in_the_reference():
    documented = re.findall(r"`(--[\w-]+)", (ROOT / "docs/commands.md").read_text())
    assert {get_option_flags(name)[-1] for name in OPTION_SPECS} <= set(documented)


def test_every_job_attribute_is_in_the_reference():
    assert set(JOB_ATTRIBUTES) <= set(re.findall(r"`(\w+)", (ROOT / "docs/jobs.md").read_text()))
