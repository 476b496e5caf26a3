"""bin/setup, in a checkout of its own whose one requirement needs no download."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.specifiers import SpecifierSet

from tests.installation import ROOT

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import shutil

def build_editable(folder, *_, **__):
    shutil.copy("empty-1-py3-none-any.whl", folder)
    return "empty-1-py3-none-any.whl"
"""


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(ROOT / "bin/setup", tmp_path / "bin")
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "backend.py").write_text(BACKEND)
    (tmp_path / "requirements.txt").write_text("")
    with zipfile.ZipFile(tmp_path / "empty-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "empty-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: empty\nVersion: 1"
        )
        wheel.writestr("empty-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("empty-1.dist-info/RECORD", "")
    return tmp_path


def python_at(path, pretence):
    """Writes a Python that answers `-c` as another build would, and notes any other use of it."""
    pretence = f"sysconfig.get_config_vars(); {pretence}"  # They load for the true version.
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = -c ] || exec touch "{path}.used"\n'
        f'exec "{sys.executable}" -c "import sys, sysconfig; {pretence}\n$2"\n'
    )
    path.chmod(0o755)
    return path


def setup(checkout, *files, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHON"}
    environment = inherited | {"PIP_NO_INDEX": "1"} | {k: str(v) for k, v in variables.items()}
    command = [checkout / "bin/setup", *files]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def is_taken(checkout, pretence):
    python = python_at(checkout / "other/python", pretence)
    done = setup(checkout, PYTHON=python)
    assert done.returncode == 0 or f"{python} is not one" in done.stderr
    return python.with_suffix(".used").exists()


@pytest.mark.parametrize("minor", range(10, 17))
def test_it_takes_the_versions_that_the_project_declares(checkout, minor):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    assert (f"3.{minor}" in SpecifierSet(declared)) == (11 <= minor <= 14)
    assert is_taken(checkout, f"sys.version_info = (3, {minor}, 0)") == (11 <= minor <= 14)


@pytest.mark.parametrize(
    "pretence",
    ["sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1", "sys.implementation.name = 'pypy'"],
)
def test_it_refuses_a_build_that_ray_has_no_wheel_for(checkout, pretence):
    assert not is_taken(checkout, pretence)


def test_it_replaces_an_environment_of_too_new_a_python_with_one_that_works(checkout):
    too_new = "sys.version_info = (3, 15, 0)"
    python_at(checkout / ".venv/bin/python", too_new)
    python_at(checkout / "path/python3", too_new)
    (checkout / "path/python3.13").symlink_to(os.path.realpath(sys.executable))
    done = setup(checkout, "requirements.txt", PATH=f"{checkout / 'path'}:{os.environ['PATH']}")
    assert done.returncode == 0, done.stderr
    assert list(checkout.glob(".venv/lib/*/site-packages/empty-1.dist-info"))

    # One that has worked is not given up for a later install that fails.
    (checkout / "requirements.txt").write_text("./absent-1-py3-none-any.whl")
    assert setup(checkout, "requirements.txt").returncode != 0
    assert (checkout / ".venv/bin/python").exists()


def test_a_first_install_that_fails_leaves_no_environment(checkout):
    (checkout / "requirements.txt").write_text("./absent-1-py3-none-any.whl")
    done = setup(checkout, "requirements.txt", PYTHON=sys.executable)
    assert (done.returncode, ".venv is removed" in done.stderr) == (1, True)
    assert not (checkout / ".venv").exists()
