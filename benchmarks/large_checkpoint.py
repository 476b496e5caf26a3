"""What a checkpoint of 600 MB costs the web server and the job's driver, saved and restored."""

import contextlib
import hashlib
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness import running_rlweb
from tests.installation import Installation, wait_for

MB = 10**6
BLOCK_BYTES = 2**20


@dataclass
class Usage:
    """The most resident memory that each process had, in bytes."""

    server: int = 0
    driver: int = 0


def spec_with(width: int) -> dict[str, object]:
    """Returns one tiny iteration of PPO. A width of 5,000 makes a checkpoint of 600 MB."""
    config = {
        "environment": {"env": "CartPole-v1"},
        "env_runners": {"num_env_runners": 0},
        "training": {"train_batch_size_per_learner": 8, "minibatch_size": 8, "num_epochs": 1},
        "rl_module": {"model_config": {"fcnet_hiddens": [width, width]}},
    }
    return {"algorithm": "PPO", "config": config, "stop": {"iterations": 1}}


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def watch_job(rlweb: Installation, pk: int, on_sample: Callable[[], None] = lambda: None) -> Usage:
    """Samples memory until the run's driver has ended, and makes no request meanwhile."""
    servers, usage = rlweb.processes("gunicorn"), Usage()
    submission = rlweb.wait(pk, lambda run: run["state"] == "starting")["jobs"][-1]["submission_id"]

    def find_drivers() -> list[psutil.Process]:
        stand_ins = rlweb.processes("forking/client.py")
        named = rlweb.processes(f"{rlweb.url} {submission}")
        return [p for p in named if "python" in p.name() and p not in stand_ins]

    drivers = wait_for(find_drivers, "the job's driver")
    with contextlib.suppress(psutil.NoSuchProcess):
        while rss := drivers[0].memory_info().rss:
            usage.driver = max(usage.driver, rss)
            usage.server = max(usage.server, sum(p.memory_info().rss for p in servers))
            on_sample()
            time.sleep(0.02)
    return usage


def hash_and_write(size: int, path: Path) -> float:
    """Returns the CPU seconds that it takes to hash this many bytes and put them on the disk."""
    block, digest, began = os.urandom(BLOCK_BYTES), hashlib.sha256(), time.process_time()
    with path.open("wb") as file:
        for _ in range(size // BLOCK_BYTES):
            digest.update(block)
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
    return time.process_time() - began


def main() -> None:
    with running_rlweb() as rlweb:
        servers = rlweb.processes("gunicorn")
        pk = rlweb.launch(spec_with(8))
        small = watch_job(rlweb, pk)
        rlweb.wait(pk)

        pk, cpu_before = rlweb.launch(spec_with(5000)), [0.0]

        def note_cpu_until_the_upload_begins() -> None:
            if not (rlweb.data / "runs" / str(pk)).exists():
                cpu_before[0] = cpu_seconds(servers)

        saving = watch_job(rlweb, pk, note_cpu_until_the_upload_begins)
        cpu = cpu_seconds(servers) - cpu_before[0]
        size = rlweb.wait(pk)["checkpoints"][0]["size"]
        plain = statistics.median(hash_and_write(size, rlweb.folder / f"{n}") for n in range(3))
        print(f"A checkpoint of {size / MB:.0f} MB")
        print(f"Server CPU {cpu:.2f} s, hashing and writing {plain:.2f} s, ratio {cpu / plain:.2f}")

        rlweb.api("POST", f"runs/{pk}/resume", json={"stop": {"iterations": 2}}).raise_for_status()
        resuming = watch_job(rlweb, pk)
        assert rlweb.wait(pk)["state"] == "finished"
    for name, usage in (("Saving", saving), ("Restoring and saving", resuming)):
        server, driver = (usage.server - small.server) / MB, (usage.driver - small.driver) / MB
        print(f"{name}: the server gains {server:.0f} MB, and the driver {driver:.0f} MB")


if __name__ == "__main__":
    main()
