"""The manual's examples run, and its generated parts are current."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmfcli
from benchmarks.__main__ import SECTIONS, main
from tests.support import ROOT, dense

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def samples(cli):
    Path("sample_data").symlink_to(ROOT / "sample_data")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_shell_examples(page, samples):
    script = "".join([f'mmf() {{ {shlex.quote(sys.executable)} -m mmfcli "$@"; }}\n', *blocks(page, "sh")])
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs" / "python.md"], ids=lambda page: page.name)
def test_python_examples(page, samples):
    names = {}
    exec("".join(blocks(page, "python")), names)
    assert isinstance(names["F"], mmfcli.Factorization)


@pytest.mark.parametrize("file", sorted((ROOT / "tests" / "factor_files").glob("*.h5")), ids=lambda file: file.name)
def test_the_short_reader_agrees_with_load(file):
    names = {}
    exec(blocks(ROOT / "docs" / "factor-file.md", "python")[0], names)
    q, h = names["read_factors"](file)
    np.testing.assert_allclose(q.T @ h @ q, mmfcli.load(file).toarray(), atol=1e-12)


def test_the_command_reference_is_current():
    reference = runpy.run_path(ROOT / "docs" / "reference.py")["reference"]()
    assert (ROOT / "docs" / "commands.md").read_text().split() == reference.split(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_sample_data_is_what_its_script_makes(tmp_path):
    runpy.run_path(ROOT / "sample_data" / "make.py")["write_samples"](tmp_path)
    for name in ("karate.mtx", "kronecker.npz", "kernel.h5"):
        made, kept = (dense(mmfcli.read(folder / name).matrix) for folder in (tmp_path, ROOT / "sample_data"))
        np.testing.assert_allclose(made, kept, atol=1e-12)


@pytest.mark.parametrize("section", ["orders", "reading", "systems"])
def test_a_benchmark_runs_on_a_users_file(section, tmp_path, capsys):
    mmfcli.write(tmp_path / "mine.mtx", mmfcli.gallery.grid(400))
    main([section, str(tmp_path / "mine.mtx")])
    assert "| mine.mtx |" in capsys.readouterr().out


def test_constants_cite_benchmarks_that_exist():
    source = "".join(file.read_text() for file in (ROOT / "mmfcli").rglob("*.py"))
    cited = {name for names in re.findall(r"Benchmarks?: ([a-z, ]+)\.", source) for name in names.split(", ")}
    assert cited
    assert cited <= SECTIONS.keys()
