"""A project with a `trainer` of its own. tests/live/test_script_pages.py trains one."""

import ast
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from rlweb.cluster import runtime
from tests.builders import spec
from tests.files import write_files, zipped
from tests.installation import ROOT
from trainer import renaming
from trainer.job.checkpoints import package_name
from trainer.spec.mapping import Rule


@pytest.mark.parametrize(
    ("paths", "script", "has_own"),
    [
        (["trainer.py"], "train.py", True),
        (["trainer/notes.txt"], "train.py", True),
        (["src/trainer/loop.py"], "", True),
        (["lib/trainer.py"], "train.py", True),
        (["lib/__init__.py", "lib/trainer.py"], "lib/train.py", True),
        (["lib/__init__.py", "lib/trainer.py"], "train.py", False),
        (["configs/trainer/ppo.yaml", "my_trainer.py"], "train.py", False),
    ],
)
def test_a_trainer_counts_wherever_an_import_could_find_it(paths, script, has_own):
    assert renaming.has_own_trainer(paths, script) == has_own


def test_the_renamed_source_names_none_of_our_modules_by_the_old_name():
    parts = "|".join(path.stem for path in (ROOT / "trainer").iterdir())
    for path, source in renaming.renamed_files().items():
        for node in ast.walk(ast.parse(source)):
            for field in ("id", "arg", "module", "name", "value"):
                text = getattr(node, field, None)
                if isinstance(text, str) and (path, text) != (
                    "rlweb_trainer/renaming.py",
                    "trainer",
                ):
                    assert not re.match(rf"trainer(\.({parts})\b|\.?$)", text), (path, text)


@pytest.fixture(scope="module")
def on_a_node(tmp_path_factory):
    """Runs a program as a renamed job's process would, on a node that has rlweb installed."""
    uploaded, installed = tmp_path_factory.mktemp("uploaded"), tmp_path_factory.mktemp("installed")
    zipfile.ZipFile(io.BytesIO(runtime._archive(renaming.OTHER_NAME)[1])).extractall(uploaded)
    shutil.copytree(ROOT / "trainer", installed / "trainer")
    variables = os.environ | {"PYTHONPATH": f"{uploaded}:{installed}"}
    return lambda folder, program: subprocess.check_output(
        [sys.executable, "-c", program], cwd=folder, env=variables, text=True
    ).strip()


@pytest.mark.parametrize("path", ["trainer.py", "trainer/loop.py", "lib/trainer/loop.py"])
def test_their_trainer_comes_before_an_installed_copy_of_ours(on_a_node, tmp_path, path):
    write_files(tmp_path, {path: "print('theirs')"})
    module = path.removeprefix("lib/").removesuffix(".py").replace("/", ".")
    program = f"import sys; sys.path.append('lib'); import {module}, rlweb_trainer.keys"
    assert on_a_node(tmp_path, program) == "theirs"


def test_a_checkpoint_loads_under_either_name(on_a_node, tmp_path):
    state = {"class": Rule, "trainer.lr": 1, "weights": np.arange(100_000)}
    write_files(tmp_path, {"trainer.py": "", "saved/state.pkl": pickle.dumps(state, 5)})
    program = """if True:
        import pathlib, pickle
        from rlweb_trainer.job.checkpoints import package_name
        package_name.adopt(folder := pathlib.Path("saved"))
        print(pickle.loads((folder / "state.pkl").read_bytes())["class"].__module__)
        package_name.mark(folder)
    """
    assert on_a_node(tmp_path, program) == "rlweb_trainer.spec.mapping"
    package_name.adopt(tmp_path / "saved")
    np.testing.assert_equal(pickle.loads((tmp_path / "saved/state.pkl").read_bytes()), state)


def test_a_spec_with_no_source_is_told_that_it_does_not_get_their_trainer(api, two_cpus):
    files = {"trainer.py": "class Log(RLlibCallback): ..."}
    api.post("/api/v1/packages/mine", zipped(files), "application/zip")
    data = spec(top={"code": {"package": "mine", "callbacks": ["trainer.Log"]}})
    errors = api.post("/api/v1/runs", data, "application/json").json()["errors"]
    assert "only a script or a spec with a source gets it" in errors["code.callbacks"][0]
