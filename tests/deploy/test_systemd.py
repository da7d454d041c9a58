import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import ROOT, program


@pytest.fixture
def unit():
    """The unit, with this environment in the place of the one that it expects."""
    text = (ROOT / "deploy/systemd/llmguard.service").read_text()
    path = Path("llmguard.service").absolute()
    path.write_text(text.replace("/opt/llmguard/bin", str(Path(sys.executable).parent)))
    return path


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


def test_systemd_has_no_complaint(unit):
    done = analyze("verify", unit)
    assert done.returncode == 0 and "llmguard.service" not in done.stderr, done.stderr


def test_the_service_is_confined(unit):
    done = analyze("security", "--offline=true", "--threshold=25", unit)
    assert done.returncode == 0, done.stdout
