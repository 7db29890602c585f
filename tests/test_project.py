"""The project as a whole: its dependency lists, its manual and its installation."""

import os
import re
import runpy
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_the_three_dependency_lists_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["test"]
    python, _, from_pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert from_pip["pip"] == ["--constraint requirements.txt", *wanted]
    version = (ROOT / ".python-version").read_text().strip()
    assert (python, project["requires-python"]) == (f"python={version}", f">={version}")
    lines = (ROOT / "requirements.txt").read_text().lower().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for requirement in map(Requirement, wanted + project["optional-dependencies"]["bench"]):
        assert pins[requirement.name] in requirement.specifier


@pytest.mark.parametrize(
    ("system", "supported"),
    [
        (((3, 15, 1), "Linux", "x86_64", "2.36"), True),
        (((3, 15, 0), "Darwin", "arm64", "15.1"), True),
        (((3, 14, 8), "Linux", "x86_64", "2.36"), False),
        (((3, 16, 0), "Linux", "x86_64", "2.36"), False),
        (((3, 15, 0), "Linux", "x86_64", "2.17"), False),
        (((3, 15, 0), "Darwin", "x86_64", "15.1"), False),
        (((3, 15, 0), "Windows", "AMD64", ""), False),
    ],
)
def test_make_knows_where_the_pins_install(system, supported):
    assert (
        runpy.run_path(str(ROOT / "scripts" / "check_system.py"))["is_supported"](*system)
        == supported
    )


@pytest.mark.parametrize("page", ["scoring.md", "auditing.md", "predicting.md", "api.md"])
def test_the_manuals_examples_run(page, tmp_path):
    blocks = re.findall(r"(?s)```(python|bash)\n(.*?)```", (ROOT / "docs" / page).read_text())
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    }
    assert blocks
    for language, code in blocks:
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_from_any_folder(source, tmp_path):
    pip, target = [sys.executable, "-m", "pip"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        (target,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*pip, "install", "-q", "--no-deps", "--target", tmp_path / "site", target], check=True
    )

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    assert "bundled" in run(
        sys.executable, "-c", "from medeval_utils import papers; print(papers.RESOURCES)"
    )
    medeval = tmp_path / "site" / "bin" / "medeval"
    run(medeval, "notebooks", "mine")
    run(medeval, "reproduce", "breast")
    assert "leave_one_out" in run(
        medeval, "score", "breast", "results/phantom/breast/predictions.csv"
    )
    assert len(list(tmp_path.glob("mine/*.ipynb"))) == 3
