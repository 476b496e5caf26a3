import secrets

import pytest

from rlweb.artifacts.store import store
from tests.artifacts.s3 import BUCKET, running_s3


@pytest.fixture(scope="session")
def bucket():
    with running_s3() as running:
        yield running


@pytest.fixture(params=["folder", "s3"])
def each_store(request, settings, monkeypatch, tmp_path):
    """Runs a test on an empty store of each kind."""
    backend, options = "folder.FolderStore", {"location": tmp_path / "store"}
    if request.param == "s3":
        request.getfixturevalue("bucket").configure(monkeypatch)
        backend, options = "s3.S3Store", {"bucket_name": BUCKET, "location": secrets.token_hex(4)}
    artifacts = {"BACKEND": f"rlweb.artifacts.{backend}", "OPTIONS": options}
    settings.STORAGES = settings.STORAGES | {"artifacts": artifacts}
    return store()
