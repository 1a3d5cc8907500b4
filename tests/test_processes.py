"""Behaviour in pipelines, Makefiles and terminals, with real processes."""

import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import mmfcli
from mmfcli import gallery
from mmfcli.runtime import jit
from tests.support import KARATE, ROOT

MMF = [sys.executable, "-m", "mmfcli"]
pytestmark = pytest.mark.usefixtures("cli")


def shell(line, **options):
    script = f'set -o pipefail; mmf() {{ "{sys.executable}" -m mmfcli "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], capture_output=True, **options)


def on_terminal(*words, **environment):
    """The exit status, and all that a terminal of 80 columns is sent."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"} | environment
    process = subprocess.Popen([*MMF, *map(str, words)], stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            output += chunk
    os.close(ours)
    return process.wait(), output.decode()


def test_a_pipeline():
    done = shell(f"gzip < '{KARATE}' | mmf factorize - --core 34 -o - | mmf reconstruct - -o - > a.mtx")
    assert done.returncode == 0
    assert b"\x1b" not in done.stderr
    np.testing.assert_equal(mmfcli.read("a.mtx").matrix, mmfcli.read(KARATE).matrix.toarray())


def test_the_same_input_gives_the_same_bytes_by_any_route():
    assert (
        shell(
            f"mmf factorize '{KARATE}' -o a.h5 && mmf factorize <(cat '{KARATE}') --threads 1 -o >(cat > b.h5); wait $!"
        ).returncode
        == 0
    )
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()


def test_a_closed_pipe_ends_quietly():
    mmfcli.factorize(gallery.grid(900)).save("f.h5")
    done = shell("mmf reconstruct f.h5 -q -o - | head -1")
    assert (done.returncode, done.stdout, done.stderr) == (141, b"%%MatrixMarket matrix array real general\n", b"")


def test_permissions_and_links():
    Path("kept").touch(0o600)
    Path("link").symlink_to("kept")
    assert shell("umask 027; mmf generate grid -o new && mmf generate grid -o link").returncode == 0
    assert [Path(name).stat().st_mode & 0o777 for name in ("new", "kept")] == [0o640, 0o600]
    assert Path("link").is_symlink()
    assert Path("kept").read_bytes() == Path("new").read_bytes()


def test_an_input_is_not_overwritten_through_a_redirection():
    shutil.copy(KARATE, "a.mtx")
    assert shell("mmf factorize - -o a.mtx < a.mtx").returncode == 2
    assert Path("a.mtx").read_bytes() == KARATE.read_bytes()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_while_writing_leaves_the_earlier_file(number, status):
    mmfcli.factorize(gallery.grid(6400)).save("f.h5")
    Path("out.mtx").write_text("earlier")
    process = subprocess.Popen(
        [*MMF, "reconstruct", "f.h5", "-q", "-o", "out.mtx"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None:
        with suppress(FileNotFoundError):
            if any(file.stat().st_size for file in Path().glob(".*.part")):
                process.send_signal(number)
        time.sleep(0.01)
    assert (process.returncode, process.communicate()[1]) == (status, b"")
    assert Path("out.mtx").read_text() == "earlier"
    assert number == signal.SIGKILL or not list(Path().glob(".*.part"))


@pytest.mark.parametrize(
    "words", ["factorize a.npy --core 100", *(f"generate kronecker --format {kind}" for kind in ("h5", "npz", "mtx"))]
)
def test_a_full_disk_leaves_the_earlier_file(cli, words):
    np.save("a.npy", gallery.kronecker(128))
    cli(*words.split(), "-o", "out")
    Path("out").write_text("earlier")
    done = shell(
        f"mmf {words} -q -o out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    )
    assert (done.returncode, done.stderr) == (1, b"Error: cannot write out: File too large\n")
    assert sorted(os.listdir()) == ["a.npy", "out"]
    assert Path("out").read_text() == "earlier"


def test_a_terminal_gets_tables_and_never_binary_data():
    shutil.copy(KARATE, "[bold]k.mtx")
    status, screen = on_terminal("factorize", "[bold]k.mtx", "-o", "f.h5", NO_COLOR="1")
    assert status == 0
    assert all(text in screen for text in ("Reading [bold]k.mtx", "Active rows", "[bold]k.mtx (matrix-market)"))
    assert "\x1b[3" not in screen
    status, screen = on_terminal("factorize", KARATE, "-o", "-")
    assert status == 2
    assert "binary data" in screen


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (("info", KARATE), "Components"),
        (("info", "f.h5"), "Log |det|"),
        (("reconstruct", "f.h5", "--against", KARATE, "-o", "x.npy"), "Measured error"),
        (("coherence", KARATE, "-l", "8,16"), "Median γ"),
        (("compare-nystrom", KARATE), "At equal bytes"),
        (("cluster", KARATE), "cluster 0: "),
        (("apply", "f.h5", KARATE, "--keep", 3, "-o", "x.npy"), "Coefficients kept"),
        (("solve", "a.npy", "a.npy", "-o", "x.npy"), "True residual"),
        (("generate", "grid", "-o", "x.mtx"), "1,024 × 1,024"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_every_command_has_a_table(cli, words, text):
    cli("factorize", KARATE, "-o", "f.h5")
    np.save("a.npy", np.eye(3))
    status, screen = on_terminal(*words)
    assert status == 0
    assert text in screen


def test_help_loads_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *MMF[1:], "factorize", "--help"], capture_output=True, text=True
    )
    assert "Examples:" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "numba", "rich"))


def test_the_example_makefile_runs_in_parallel_from_a_cold_cache(tmp_path):
    settings = [f"MMF={sys.executable} -m mmfcli", f"OUT={tmp_path / 'out'}"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(
        ["make", "-j", "-C", ROOT / "sample_data", *settings], check=True, capture_output=True, env=environment
    )
    reports = [json.loads(file.read_text()) for file in Path("out").glob("*.json")]
    assert len(reports) == 3
    assert all(report["measured_error"] == pytest.approx(report["stated_error"]) for report in reports)


def test_the_fallback_cache_must_be_private(tmp_path, monkeypatch):
    monkeypatch.setattr(jit.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", "")
    assert jit._use_private_cache()
    Path(jit.numba.config.CACHE_DIR).chmod(0o777)
    assert not jit._use_private_cache()


def test_it_runs_where_neither_the_package_nor_the_home_can_be_written(tmp_path):
    shutil.copytree(ROOT / "mmfcli", "mmfcli", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in [*(folder / "__pycache__" for folder in Path("mmfcli").glob("**/")), Path("home")]:
        blocked.touch()  # a file in a folder's place stops even root
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    first, second = (subprocess.run([*MMF, "info", KARATE], capture_output=True, env=environment) for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0)
    assert (first.stderr.startswith(b"Compiling"), second.stderr) == (True, b"")
    assert list(tmp_path.glob("mmfcli-cache-*/**/*.nbi"))


def test_the_run_that_compiles_writes_the_same_file_as_later_runs(tmp_path):
    mmfcli.write("a.npz", gallery.hubs(300, degree=30))
    line = [sys.executable, "-m", "mmfcli", "factorize", "a.npz", "-k", "8", "--core", "50", "-q", "-o", "-"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (subprocess.check_output(line, env=environment) for _ in range(2))
    assert first == second


def test_a_change_to_a_callee_alone_is_compiled_again():
    shutil.copytree(ROOT / "mmfcli", "mmfcli", ignore=shutil.ignore_patterns("__pycache__"))
    heading = f"from {jit.__name__} import compiled\n"
    Path("mmfcli/outer.py").write_text(
        f"{heading}from mmfcli.inner import inner\n@compiled\ndef outer(): return inner()"
    )
    for release in (1, 22):
        Path("mmfcli/inner.py").write_text(f"{heading}@compiled\ndef inner(): return {release}")
        script = "from mmfcli.outer import outer; print(outer())"
        assert subprocess.check_output([sys.executable, "-c", script]) == b"%d\n" % release


def test_cached_code_may_name_a_class_that_an_upgrade_removed():
    shutil.copytree(ROOT / "mmfcli", "mmfcli", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Before", "After"):
        Path("mmfcli/upgraded.py").write_text(
            f"from collections import namedtuple\nfrom {jit.__name__} import compiled\n"
            f"{name} = namedtuple('{name}', 'x')\n@compiled\ndef first(pair): return pair.x"
        )
        script = f"from mmfcli.upgraded import *; print(first({name}(3)))"
        assert subprocess.check_output([sys.executable, "-c", script]) == b"3\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"mmf info '{KARATE}' >&-", "standard output is closed"),
        ("mmf info - <&-", "standard input is closed"),
        ("ulimit -f 1000; mmf info - < /dev/zero", "its format is none"),
        (f"ulimit -v 300000; mmf info '{KARATE}'", "virtual memory"),
        (f"ulimit -v 650000; mmf info '{KARATE}'", "virtual memory"),
        (f"mmf factorize '{KARATE}' -q -o f.h5 > /dev/full", "No space left"),
    ],
)
def test_a_hostile_environment_gets_one_line(line, cause):
    done = shell(line, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr
    assert not os.listdir()


@pytest.mark.parametrize("line", ["mmf {} 2>&-", "mmf {} <&-", "ulimit -v 720000; mmf {} --threads 64"])
def test_it_runs_with_the_least_that_it_needs(line):
    done = shell(line.format(f"factorize '{KARATE}' -o f.h5"))
    assert json.loads(done.stdout)["relative_error"] == mmfcli.load("f.h5").relative_error
