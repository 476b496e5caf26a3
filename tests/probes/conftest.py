import shutil
import sys
from pathlib import Path

import pytest
from ray.actor import ActorClass
from ray.tune.trainable import trainable

from trainer.user_code import FOLDER_PREFIX


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Makes `package` the current folder, as it is in a job. What a source changes is put back."""
    folder = shutil.copytree(Path(__file__).with_name("package"), tmp_path / f"{FOLDER_PREFIX}0")
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(ActorClass, "_remote", ActorClass._remote)
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", trainable.DEFAULT_STORAGE_PATH)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(folder)
    names = [path.stem for path in folder.glob("*.py")]
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield folder
    for name in names:
        sys.modules.pop(name, None)
