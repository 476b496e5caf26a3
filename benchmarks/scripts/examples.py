"""How many of RLlib's own example scripts train under `rlweb run`, of those that do by themselves.

Each script's outcome and log are kept in a folder, and a second call goes on from there.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

from rlweb.stack import processes, ray_head
from tests.installation import ENDED, Installation, wait_for

CPUS = 8
"""Ray is told of this many, on both sides, so that each script's own number of runners fits."""
PATIENCE_S = 400
AT_ONCE = 2

USUAL_FLAGS = ["--stop-iters=1", "--num-env-runners=0"]
"""These go to each script that has RLlib's common flags, before its own."""
OWN_FLAGS = {
    "centralized_critic": "--stop-iters=1",
    "parametric_actions_cartpole": "--stop-iters=1 --run=DQN",
    "parametric_actions_cartpole_embeddings_learnt_by_model": "--stop-iters=1 --run=DQN",
    "replay_buffer_api": "--stop-iters=1",
    "appo_custom_algorithm_w_shared_data_actor": (
        "--num-env-runners=1 --stop-iters=20 --stop-timesteps=1000"
    ),
    "vpg_custom_algorithm": "--num-env-runners=1",
    "env_connecting_to_rllib_w_tcp_client": "--num-env-runners=1 --use-dummy-client --port={below}",
    "env_rendering_and_recording": "--env=CartPole-v1",
    "ppo_with_torch_lr_schedulers": "--stop-timesteps=1",
    "multi_agent_cartpole": "--num-agents=2",
    "multi_agent_pendulum": "--num-agents=2",
    "pettingzoo_independent_learning": "--num-agents=2",
    "pettingzoo_parameter_sharing": "--num-agents=2",
    "self_play_with_open_spiel": "--num-episodes-human-play=0",
    "two_step_game_with_grouped_agents": "--num-agents=2",
    "cartpole_recording": "--stop-timesteps=1",
    "ray_serve_with_rllib": "--no-render --num-episodes-served=0 --port={port}",
    "appo_hyperparameter_tune": (
        "--num-samples=1 --num-env-runners=1 --num-learners=0 --num-gpus-per-learner=0"
    ),
    "pretraining_single_agent_training_multi_agent": "--num-agents=1 --stop-reward-pretraining=1",
}
"""`port` is a free port, and `below` the number before it, for a script that adds 1 to it."""
WITH_TUNE = {
    *("cartpole_recording", "ray_serve_with_rllib", "train_w_bc_finetune_w_ppo"),
    *("pretraining_single_agent_training_multi_agent", "appo_hyperparameter_tune"),
    *("vpg_custom_algorithm", "shared_encoder_cartpole", "env_connecting_to_rllib_w_tcp_client"),
    "ppo_with_torch_lr_schedulers",
}
"""The first five need Tune, and the rest keep it for variety. Others get `--no-tune`."""
STOPPED_AT_RUN = {
    "custom_logger": 1,
    "custom_progress_reporter": 1,
    "migrate_modelv2_to_new_api_stack_by_config": 1,
    "migrate_modelv2_to_new_api_stack_by_policy_checkpoint": 2,
}
"""No flag makes these short, so each is stopped once its last Algorithm has trained."""
FIRST_BY_ITSELF = {
    *("attention_net_supervised", "train_w_bc_finetune_w_ppo"),
    *("pettingzoo_independent_learning", "pettingzoo_parameter_sharing", "replay_buffer_api"),
    *("self_play_with_open_spiel", "self_play_league_based_with_open_spiel"),
    "parametric_actions_cartpole_embeddings_learnt_by_model",
    "pretrain_bc_single_agent_evaluate_as_multi_agent",
}
"""These are likely to fail without rlweb, and if they do, they are not tried with it."""
NOT_RUN = {
    "compute_adapted_gae_on_postprocess_trajectory": "It only defines a callback.",
    "maml_lr_supervised_learning": "It builds no Algorithm.",
    "self_play_footsies": "It downloads a game.",
    "offline_rl_with_image_data": "It reads a bucket on S3.",
}
_COMPLAINT = re.compile(r".*(could not be reported to rlweb|rlweb could not).*")


@dataclass
class Outcome:
    fault: str = ""
    """Why it did not train, or did not end well, under rlweb, if so."""
    fault_by_itself: str = ""
    """The same without rlweb, which is tried only after a fault."""
    runs: int = 0
    iterations: int = 0
    episodes: int = 0
    checkpoints: int = 0
    seconds: int = 0


def example_scripts() -> dict[str, Path]:
    """Returns the files in each topic's folder. What lies deeper is imported by these."""
    ray = find_spec("ray")
    assert ray
    folder = Path(str(ray.origin)).parent / "rllib" / "examples"
    return {path.stem: path for path in sorted(folder.glob("*/*.py")) if path.stem != "__init__"}


def flags_for(script: Path) -> list[str]:
    with socket.create_server((ray_head.LOOPBACK, 0)) as spare:
        port = spare.getsockname()[1]
    usual = USUAL_FLAGS if "add_rllib_example_script_args" in script.read_text() else []
    if usual and script.stem not in WITH_TUNE:
        usual = [*usual, "--no-tune"]
    return [*usual, *OWN_FLAGS.get(script.stem, "").format(port=port, below=port - 1).split()]


def under_rlweb(rlweb: Installation, script: Path, log: Path) -> Outcome:
    began = time.monotonic()
    launch = rlweb.command("run", script, "--json", "--", *flags_for(script))
    if launch.returncode:
        return Outcome(launch.stderr.strip())
    route = f"scripts/{json.loads(launch.stdout)['id']}"

    def has_ended() -> bool:
        return rlweb.api("GET", route).json()["state"] in ENDED

    def is_due_to_stop() -> bool:
        begun = rlweb.api("GET", route).json()["runs"]
        return sum(rlweb.run(pk)["iteration"] > 0 for pk in begun) >= STOPPED_AT_RUN[script.stem]

    faults, good_ends = [], {"finished"}
    try:
        if script.stem in STOPPED_AT_RUN:
            wait_for(lambda: has_ended() or is_due_to_stop(), "training", PATIENCE_S, every=2)
            rlweb.api("POST", f"{route}/stop", json={})
            good_ends.add("stopped")
        wait_for(has_ended, "the script's end", PATIENCE_S, every=2)
    except TimeoutError:
        faults.append(f"It had not ended after {PATIENCE_S} s.")
        rlweb.api("POST", f"{route}/stop", json={"force": True})
        wait_for(has_ended, "the script's stop")
    ended = rlweb.api("GET", route).json()
    runs = [rlweb.wait(pk) for pk in ended["runs"]]
    log.write_text(rlweb.api("GET", f"{route}/log").text)
    faults += [job["reason"] for job in (ended, *runs) if job["state"] not in good_ends]
    if complaint := _COMPLAINT.search(log.read_text()):
        faults.append(complaint[0])
    if not any(run["env_steps"] for run in runs):
        faults.append("No run trained.")
    saved = (rlweb.api("GET", f"runs/{run['id']}/checkpoints").json() for run in runs)
    return Outcome(
        fault=faults[0] if faults else "",
        runs=len(runs),
        iterations=sum(run["iteration"] for run in runs),
        episodes=sum(run["episode_count"] for run in runs),
        checkpoints=sum(len(page["results"]) for page in saved),
        seconds=round(time.monotonic() - began),
    )


def fault_by_itself(script: Path, log: Path) -> str:
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime, log.open("w") as output:
        settings = ray_head.environment(Path(runtime), "0" * 64) | {
            "RAY_ENABLE_AUTO_CONNECT": "1",
            "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": CPUS}),
            "RAY_enable_worker_prestart": "0",
        }
        command = [sys.executable, str(script), *flags_for(script)]
        process = psutil.Popen(
            command, env=settings, cwd=runtime, stdout=output, stderr=subprocess.STDOUT
        )
        try:
            exit_code = process.wait(PATIENCE_S)
        except psutil.TimeoutExpired:
            processes.kill([process])
            return f"It had not ended after {PATIENCE_S} s."
    said = log.read_text()
    if exit_code or "Trials did not complete" in said:  # `Tuner.fit` does not raise for those.
        errors = re.findall(r"^[\w.]*Error\b.*", said, re.MULTILINE)
        return errors[-1][:200] if errors else f"It exited with code {exit_code}."
    return ""


def measure(rlweb: Installation, script: Path, folder: Path) -> Outcome:
    log, own_log = folder / f"{script.stem}.log", folder / f"{script.stem}.alone.log"
    if script.stem in FIRST_BY_ITSELF:
        fault = fault_by_itself(script, own_log)
        return Outcome("It was not tried.", fault) if fault else under_rlweb(rlweb, script, log)
    outcome = under_rlweb(rlweb, script, log)
    if outcome.fault:
        outcome.fault_by_itself = fault_by_itself(script, own_log)
    return outcome


def keep(outcome: Outcome, script: Path, folder: Path) -> None:
    (folder / f"{script.stem}.json").write_text(json.dumps(asdict(outcome)))
    print(f"{script.stem}: {outcome}", flush=True)


def measure_all(scripts: list[Path], folder: Path, minutes: float) -> None:
    deadline, is_over = time.monotonic() + 60 * minutes, threading.Event()
    with tempfile.TemporaryDirectory() as home:
        # Tune writes under HOME, and with this key the scripts would log to Weights & Biases.
        os.environ.pop("WANDB_API_KEY", None)
        os.environ.update(HOME=home, OMP_NUM_THREADS="1")
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        with Installation(Path(home)) as rlweb, ThreadPoolExecutor(AT_ONCE) as pool:
            rlweb.start(cpus=CPUS)

            def measure_in_time(script: Path) -> None:
                if time.monotonic() > deadline:
                    return
                outcome = measure(rlweb, script, folder)
                if not is_over.is_set():  # After Ctrl-C, the outcome is not the script's own.
                    keep(outcome, script, folder)

            try:
                list(pool.map(measure_in_time, scripts))
            finally:
                is_over.set()


def summarize(folder: Path) -> None:
    scripts, outcomes = example_scripts(), {}
    for name in scripts:
        with suppress(FileNotFoundError):
            outcomes[name] = Outcome(**json.loads((folder / f"{name}.json").read_text()))
    for name, reason in NOT_RUN.items():
        print(f"{name} is not run: {reason}")
    for name, outcome in outcomes.items():
        if outcome.fault_by_itself:
            print(f"{name} fails by itself too: {outcome.fault_by_itself}")
        elif outcome.fault:
            print(f"{name} FAILS ONLY UNDER RLWEB: {outcome.fault}")
    trained = sum(not outcome.fault for outcome in outcomes.values())
    able = sum(not outcome.fault_by_itself for outcome in outcomes.values())
    left = len(scripts.keys() - outcomes.keys() - NOT_RUN.keys())
    print(f"Of {len(scripts)} scripts, {left} are still to be measured.")
    print(f"{trained} train under rlweb run, of {able} that do by themselves.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where outcomes and logs are kept")
    parser.add_argument("names", nargs="*", help="only these scripts, in this order")
    parser.add_argument("--minutes", type=float, default=600, help="start none after this long")
    arguments = parser.parse_intermixed_args()
    folder, scripts = arguments.folder, example_scripts()
    if unknown := set(arguments.names) - scripts.keys():
        parser.error(f"RLlib has no example called {', '.join(sorted(unknown))}.")
    folder.mkdir(parents=True, exist_ok=True)
    left = [
        scripts[name]
        for name in arguments.names or scripts
        if name not in NOT_RUN and not (folder / f"{name}.json").exists()
    ]
    if left:
        measure_all(left, folder, arguments.minutes)
    summarize(folder)


if __name__ == "__main__":
    main()
