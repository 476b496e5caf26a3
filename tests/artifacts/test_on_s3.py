"""Whole installations that keep their files on S3."""

from collections import Counter

import pytest

from tests.builders import spec
from tests.installation import Installation, wait_for
from tests.stack.test_backups import FILL, checkpoints_in


def on_s3(folder, bucket, prefix):
    folder.mkdir(exist_ok=True)
    rlweb = Installation(folder)
    rlweb.environment |= bucket.environment_for(prefix)
    return rlweb


@pytest.mark.ray
@pytest.mark.stress
@pytest.mark.needs("redis-server")
def test_a_run_saves_resumes_and_is_deleted_for_good_leaving_no_object(bucket, tmp_path):
    reporting = {"min_sample_timesteps_per_iteration": 50, "min_time_s_per_iteration": 0}
    dqn = spec("DQN", "CartPole-v1", top={"stop": {"iterations": 2}}, reporting=reporting)
    with on_s3(tmp_path, bucket, "lab/one") as rlweb:
        run = rlweb.start().train(dqn)
        assert run["state"] == "finished", run["reason"]
        pk, saved = run["id"], run["checkpoints"][-1]
        objects = bucket.contents("lab/one")
        assert objects[saved["path"]] == rlweb.api("GET", f"checkpoints/{saved['id']}/file").content
        assert saved["replay_buffer_size"] in map(len, objects.values())

        rlweb.api("POST", f"runs/{pk}/resume", json={"stop": {"iterations": 3}}).raise_for_status()
        run = rlweb.wait(pk)
        assert (run["state"], run["iteration"]) == ("finished", 3), run["reason"]
        assert "The replay buffer is restored" in rlweb.ray_log(run)
        assert not (rlweb.data / "runs").exists()

        rlweb.api("DELETE", f"runs/{pk}").raise_for_status()
        assert bucket.contents("lab/one")
        rlweb.api("DELETE", f"deleted-runs/{pk}").raise_for_status()
        wait_for(lambda: bucket.is_empty("lab/one"), "the run's objects to go")


@pytest.mark.full
def test_a_backup_moves_files_from_s3_to_a_folder_and_overwrites_no_prefix(bucket, tmp_path):
    original, backup = on_s3(tmp_path / "original", bucket, "original"), tmp_path / "backup.zip"
    original.command("token")
    assert original.command("shell", "-c", FILL).returncode == 0
    assert original.command("backup", backup).returncode == 0
    objects = bucket.contents("original")
    # Two checkpoints, a data set, a replay's two files, and a frozen report's copies of those.
    kinds = Counter(key.rpartition(".")[2] for key in objects)
    assert kinds == {"zip": 2, "parquet": 1, "json": 2, "webm": 2}

    refusal = on_s3(tmp_path / "same", bucket, "original").command("restore", backup).stderr
    assert "nothing is overwritten. Set RLWEB_STORAGE_URL" in refusal
    assert on_s3(tmp_path / "other", bucket, "other").command("restore", backup).returncode == 0
    assert bucket.contents("other") == objects
    in_a_folder = Installation(tmp_path)
    assert in_a_folder.command("restore", backup).returncode == 0
    assert {key: (in_a_folder.data / key).read_bytes() for key in objects} == objects
    assert len(checkpoints_in(in_a_folder)) == 2
