import os

import psutil

from rlweb.stack import logs
from tests.files import write_files


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_part_goes_on_writing_at_the_start_of_its_rotated_log(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 10)
    with (log := tmp_path / "web.log").open("ab", buffering=0) as part:
        for text in (b"0123456789", b"abc", b"next"):
            part.write(text)
            logs.rotate(log)
    assert (log.read_text(), (tmp_path / "web.old.log").read_text()) == ("next", "3456789abc")


def test_only_the_idle_logs_of_ended_jobs_and_workers_are_removed(tmp_path):
    ended = ["worker-a-1.out", "old/worker-b-2.err", "job-driver-x.log", "runtime_env_setup-2.log"]
    kept = ["job-driver-quiet.log", "raylet.out", "worker-recent-3.out"]
    lock = "../runtime_resources/working_dir_files/code.zip.lock"
    (folder := tmp_path / "logs").mkdir()
    write_files(folder, dict.fromkeys([lock, *ended, *kept], "text"))
    for name in [lock, *ended, *kept[:2]]:
        os.utime(folder / name, (0, 0))
    with (folder / kept[0]).open("a"), (folder / ended[-1]).open("a"):
        logs.trim_ray_logs(folder, [psutil.Process()])
    assert names_in(tmp_path) == [f"logs/{name}" for name in kept]


def test_a_flooded_log_of_rays_keeps_its_first_line_and_a_traceback_at_its_end(tmp_path):
    (log := tmp_path / "worker-a-1.err").write_text(
        ":job_id:1\n" + "noise\n" * 2**21 + "KeyError\n"
    )
    logs.trim_ray_logs(tmp_path, [])
    lines = log.read_text().splitlines()
    assert (lines[:2], lines[-1], len(lines) < 2**18) == ([":job_id:1", "noise"], "KeyError", True)


def test_of_earlier_starts_of_ray_only_the_last_ones_logs_are_kept(tmp_path):
    parts = ("logs/raylet.out", "runtime_resources/pip/python")
    write_files(tmp_path, {f"session_2025-{n}/{part}": "" for n in (1, 2) for part in parts})
    logs.remove_old_sessions(tmp_path)
    assert names_in(tmp_path) == ["session_2025-2/logs/raylet.out"]
