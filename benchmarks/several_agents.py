"""Training speed on the multi-agent presets, or those named, beside RLlib with no rlweb job.

The two training processes take turns, a fifth of a second each, so both meet the same machine.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import running_rlweb
from rlweb.stack import processes, ray_head
from tests.installation import Installation, preset
from trainer.spec.building.script import script_of
from trainer.spec.validation.checking import check

SLUGS = ("ppo-speaker-listener", "ppo-tag", "ppo-tic-tac-toe", "ppo-connect-four")
SECONDS, TURN_S = 50, 0.2


def take_turns(*sides: psutil.Process) -> None:
    for _ in range(round(SECONDS / TURN_S / len(sides))):
        for side in sides:
            side.resume()
            time.sleep(TURN_S)
            side.suspend()


def speeds(rlweb: Installation, slug: str, folder: Path) -> tuple[float, float]:
    """In env steps per second of their own turns: rlweb's, and the script's."""
    spec = preset(slug, seed=0, stop={})
    checked = check({key: value for key, value in spec.items() if key != "self_play"})
    assert checked.spec
    (folder / "script.py").write_text(script_of(checked.spec, checked.agents, {}))
    if "self_play" in spec:  # The same opponent on both sides.
        spec["self_play"] = spec["self_play"] | {"threshold": 1}
    rlweb.wait(pk := rlweb.launch(spec), lambda run: run["iteration"] > 0)
    (ours,) = rlweb.processes("ray::AlgorithmActor")
    ours.suspend()
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("plain_game.py"), folder / "script.py", folder],
        env=ray_head.environment(folder, "0" * 64) | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as script:
        assert script.stdout
        lines = (line.split() for line in script.stdout if line.startswith("sampled"))
        next(lines)
        (theirs := psutil.Process(script.pid)).suspend()
        before = rlweb.run(pk)["iteration"]
        take_turns(ours, theirs)
        processes.kill([theirs])
        (_, low, began), *_, (_, high, ended) = lines
    first, *_, last = rlweb.metrics(pk)[before:]
    ours.resume()
    rlweb.api("POST", f"runs/{pk}/stop", json={"force": True})
    rlweb.wait(pk)
    speed = (last["env_steps"] - first["env_steps"]) / (last["wall_time"] - first["wall_time"])
    return 2 * speed, 2 * (int(high) - int(low)) / (float(ended) - float(began))


def main() -> None:
    with running_rlweb() as rlweb:
        for slug in sys.argv[1:] or SLUGS:
            with tempfile.TemporaryDirectory(dir="/tmp") as folder:
                ours, plain = speeds(rlweb, slug, Path(folder))
            print(f"{slug}: {ours:,.0f} against {plain:,.0f}, ratio {ours / plain:.2f}", flush=True)


if __name__ == "__main__":
    main()
