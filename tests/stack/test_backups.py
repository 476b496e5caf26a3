"""On real data folders, with no Ray. tests/faults backs up a run as it trains."""

import json
import random
import zipfile

import pytest
from django.core.management.base import CommandError

from rlweb.stack import backups
from tests.files import zipped
from tests.installation import Installation

FILL = """
from rlweb.cluster.services import beat
from rlweb.cluster.placement import Node
from rlweb.policies.services import record_data_set
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.builders import data_set, report, started, trained_run
beat("ray", [Node("head", {"CPU": 2.0})])
run = trained_run([1, 2, 3], ended=None)
job = record_data_set(run.owner, latest_checkpoint_of(run), name="demos", episodes=1)
report(run, *data_set(b"steps"), job=started(job))
from rlweb.reports.services import freeze
from tests.reports.builders import block, recorded, written
freeze(written(block("replay", replay=recorded(run).pk)), run.owner)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    rlweb = Installation(tmp_path_factory.mktemp("original"))
    rlweb.command("token")
    assert rlweb.command("shell", "-c", FILL).returncode == 0
    (rlweb.data / "runs/1/job-1/later.zip").write_text("No row names it.")
    rlweb.backup = rlweb.folder / "backup.zip"
    assert rlweb.command("backup", rlweb.backup).stdout.strip() == str(rlweb.backup)
    return rlweb


def checkpoints_in(rlweb):
    return {each.name: each.read_bytes() for each in rlweb.data.glob("runs/*/*/*.zip")}


def test_a_backup_is_restored_whole_and_nothing_is_ever_overwritten(original, tmp_path):
    copy = Installation(tmp_path)
    assert "ready to be resumed: 1" in copy.command("restore", original.backup).stderr
    rows = copy.command("export", 1).stdout
    assert (rows, rows.count("\n")) == (original.command("export", 1).stdout, 4)
    assert checkpoints_in(copy) | {"later.zip": b"No row names it."} == checkpoints_in(original)
    assert len(checkpoints_in(copy)) == 2
    assert [path.read_bytes() for path in copy.data.glob("recorded-data/*/*.parquet")] == [b"steps"]
    assert [path.read_bytes() for path in copy.data.glob("reports/*/*/*.webm")] == [b"webm"]
    assert (copy.data / "secret").read_text() == (original.data / "secret").read_text()
    assert original.backup.stat().st_mode & 0o077 == 0
    assert "nothing is overwritten" in copy.command("restore", original.backup).stderr
    for path in copy.data.glob("rlweb.sqlite3*"):
        path.unlink()
    assert "nothing is overwritten" in copy.command("restore", original.backup).stderr
    assert "nothing to back up" in copy.command("backup", tmp_path / "empty.zip").stderr
    assert "exists already" in copy.command("backup", original.backup).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "a later rlweb"),
        ({"migrations": [["runs", "9999_later"]]}, "a later rlweb"),
        ({"database": "Oracle"}, "The backup is of Oracle"),
    ],
)
def test_a_backup_that_this_rlweb_cannot_take_is_named(original, tmp_path, change, cause):
    with zipfile.ZipFile(original.backup) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files[backups.MANIFEST] = json.dumps(json.loads(files[backups.MANIFEST]) | change)
    (tmp_path / "odd.zip").write_bytes(zipped(files))
    with pytest.raises(CommandError, match=cause):
        backups.unpack(tmp_path / "odd.zip", tmp_path / "out")


def test_a_damaged_backup_is_refused_or_unharmed(original, tmp_path):
    whole, draw = original.backup.read_bytes(), random.Random(0)
    backups.unpack(original.backup, tmp_path / "whole")
    refused = 0
    for number in range(60):
        at = draw.choice([draw.randrange(len(whole)), len(whole) - draw.randrange(1, 600)])
        rest = draw.choice([b"", draw.randbytes(1) + whole[at + 1 :]])
        (tmp_path / "damaged.zip").write_bytes(whole[:at] + rest)
        try:
            backups.unpack(tmp_path / "damaged.zip", folder := tmp_path / str(number))
        except CommandError:
            refused += 1
        else:
            assert (folder / "database").read_bytes() == (tmp_path / "whole/database").read_bytes()
    assert refused > 30
