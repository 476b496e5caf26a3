import json

import pytest
from django.db import connection

from rlweb.packages.archives import read_zip
from rlweb.stack import backups
from tests.files import zipped


def test_a_package_zipped_with_backslashes_has_its_folders():
    contents = read_zip(zipped({"maze\\": "", "maze\\__init__.py": "", "maze\\env.py": "x = 1"}))
    assert sorted(contents.files) == ["maze/__init__.py", "maze/env.py"]


@pytest.mark.django_db
def test_a_backup_zipped_again_with_backslashes_unpacks_into_folders(tmp_path):
    manifest = {"format": backups.FORMAT, "migrations": [], "database": connection.display_name}
    files = {backups.MANIFEST: json.dumps(manifest), backups.DATABASE: ""}
    (source := tmp_path / "backup.zip").write_bytes(
        zipped(files | {f"{backups.FILES}\\secret": "key"})
    )
    backups.unpack(source, tmp_path / "out")
    assert (tmp_path / "out" / backups.FILES / "secret").read_text() == "key"
