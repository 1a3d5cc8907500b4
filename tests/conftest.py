import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import mmfcli
from mmfcli.cli.app import mmf

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Commands:
    """Runs `mmf` in this process."""

    def run(self, *words, stdin=None):
        return CliRunner().invoke(mmf, [str(word) for word in words], input=stdin, catch_exceptions=False)

    def __call__(self, *words, stdin=None):
        """The report of a command that must succeed."""
        result = self.run(*words, stdin=stdin)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout, parse_constant=pytest.fail)

    def refusal(self, *words, status=1):
        """The one line of a command that must fail."""
        result = self.run(*words, "-q")
        assert result.exit_code == status, result.output
        assert result.stderr.count("\n") == 1
        return result.stderr


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands()


@pytest.fixture
def read(tmp_path):
    """Reads a file of this content."""

    def read(content, **options):
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        return mmfcli.read(tmp_path / "input", **options)

    return read


@pytest.fixture
def rng():
    """A fresh generator, so that no test's data depend on which others ran."""
    return np.random.default_rng(0)
