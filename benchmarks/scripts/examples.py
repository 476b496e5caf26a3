"""How many of RLlib's own example scripts train under `rlweb run`, of those that do by themselves.

Arguments narrow it to the scripts whose paths hold one of them.
"""

import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from rlweb.stack import ray_head
from tests.installation import ENDED, Installation, wait_for

CPUS = 8
"""Ray is told of this many, on both sides, so that each script's own number of runners fits."""
PATIENCE_S = 300


def example_scripts() -> dict[str, Path]:
    ray = find_spec("ray")
    assert ray
    folder = Path(str(ray.origin)).parent / "rllib" / "examples"
    return {
        str(path.relative_to(folder)): path
        for path in sorted(folder.rglob("*.py"))
        if "__main__" in path.read_text() and not {"classes", "_old_api_stack"} & set(path.parts)
    }


def flags_for(script: Path) -> list[str]:
    has_flags = "add_rllib_example_script_args" in script.read_text()
    return ["--stop-iters=1", f"--num-cpus={CPUS}"] if has_flags else []


def fault_under_rlweb(rlweb: Installation, script: Path) -> str:
    """Returns why the script did not end well with a run that trained, or an empty string."""
    launch = rlweb.command("run", script, "--json", "--", *flags_for(script))
    if launch.returncode:
        return launch.stderr.strip()
    route = f"scripts/{json.loads(launch.stdout)['id']}"

    def has_ended() -> bool:
        return rlweb.api("GET", route).json()["state"] in ENDED

    try:
        wait_for(has_ended, "the script's end", PATIENCE_S, every=1)
    except AssertionError:
        rlweb.api("POST", f"{route}/stop", json={"force": True})
        wait_for(has_ended, "the script's stop")
        return f"It had not ended after {PATIENCE_S} s."
    ended = rlweb.api("GET", route).json()
    if ended["state"] != "finished":
        return ended["reason"]
    return "" if any(rlweb.run(pk)["iteration"] for pk in ended["runs"]) else "No run trained."


def fault_by_itself(script: Path) -> str:
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        settings = ray_head.environment(Path(runtime), "0" * 64) | {"RAY_ENABLE_AUTO_CONNECT": "1"}
        command = ["timeout", str(PATIENCE_S), sys.executable, str(script), *flags_for(script)]
        done = subprocess.run(
            command, env=settings, cwd=runtime, capture_output=True, text=True, check=False
        )
    errors = [line for line in done.stderr.splitlines() if "Error" in line]
    return (errors or [f"exit code {done.returncode}"])[-1][:200] if done.returncode else ""


def main() -> None:
    scripts = {
        name: path
        for name, path in example_scripts().items()
        if any(part in name for part in sys.argv[1:] or [""])
    }
    faults = {}
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as rlweb:
        rlweb.start(cpus=CPUS)
        for name, path in scripts.items():
            if fault := fault_under_rlweb(rlweb, path):
                faults[name] = fault
            print(f"{name}: {fault or 'trains'}", flush=True)
    alone = {name: fault for name in faults if (fault := fault_by_itself(scripts[name]))}
    for name, fault in alone.items():
        print(f"{name} fails by itself too: {fault}")
    trained = len(scripts) - len(faults)
    print(f"{trained} train under rlweb run, of {len(scripts) - len(alone)} that do by themselves.")


if __name__ == "__main__":
    main()
