"""What users install holds everything: migrations, templates, rubrics and models."""

import subprocess
import sys
import zipfile

from tests.support.needs import ROOT
from tests.support.servers import clean_environment


def test_the_demo_runs_from_a_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name for path in site.glob("*[!o]")} == {"llmguard", "llmguard_proxy"}

    def python(*arguments):
        env = clean_environment({"PYTHONPATH": str(site)})
        return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)

    assert python("-c", "import llmguard_proxy as p; print(p.__file__)").stdout.startswith(str(site))
    demo = python("-m", "llmguard", "demo", "--seconds", "2", "--port", "0", "--admin-port", "0")
    assert demo.returncode == 0, demo.stderr
    assert "simulated" in demo.stdout.lower()
