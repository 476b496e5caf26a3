import secrets

import pytest

from tests.artifacts.conftest import bucket, each_store  # noqa: F401  (fixtures)
from trainer.user_code import FOLDER_PREFIX


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Gives a function that makes a job's folder, as Ray does, and enters it."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)

    def unpack():
        folder = tmp_path / f"{FOLDER_PREFIX}{secrets.token_hex(16)}"
        (folder / "data").mkdir(parents=True)
        (folder / "world.py").write_text("import gymnasium\n")
        (folder / "data/level.txt").write_text("###\n")
        monkeypatch.chdir(folder)
        return folder

    return unpack
