"""Keeps a checkpoint of each kind that this version writes, and its script for each preset.

Run `python -m tests.releases.keep_checkpoints NAME` once for each release, after `keep`. What it
writes is never edited.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import django

from tests.files import zipped
from tests.installation import ENDED, ROOT, Installation, preset, wait_for
from trainer.external import PolicyClient

SIDES = "def by_role(agent, episode):\n    return agent.partition('_')[0]\n"


def specs():
    """Returns a run for each group of classes that a checkpoint's pickles name."""
    from tests.builders import spec, tiny  # Once Django is set up.
    from tests.external.served import external
    from trainer.algorithms import ALGORITHMS
    from trainer.spec.paths import spec_from

    small = tiny()["config"]
    game = preset("ppo-tic-tac-toe", stop={"iterations": 3})
    game["config"] |= {name: small[name] for name in ("training", "rl_module")}
    game["config"]["env_runners"]["num_envs_per_env_runner"] = 1
    game["self_play"] |= {"threshold": 0.01, "games": 5, "max_snapshots": 2}
    queued = {"learner_queue": {"policy": "drop_oldest"}, "stop": {"iterations": 2}}
    with_critic = {
        "observations": {"central_critic": True},
        "code": {"package": "sides", "mapping": "sides.by_role"},
    }
    cloning = ALGORITHMS["BC"].start | {
        "algorithm": "BC",
        "environment.env": "CartPole-v1",
        "offline_data.input_": "played",
        "offline_data.materialize_mapped_data": True,
        "offline_data.dataset_num_iters_per_learner": 2,
        "training.train_batch_size_per_learner": 32,
        "rl_module.model_config.fcnet_hiddens": [8],
        "evaluation.evaluation_duration": 1,
        "stop.iterations": 2,
    }
    return {
        "self-play with masks": game,
        "normalised and stacked": tiny(
            "CartPole-v1", top={"observations": {"normalize": True, "frame_stack": 2}}
        ),
        "learner queue": spec(
            "APPO",
            top=queued,
            rl_module=small["rl_module"],
            reporting={"min_time_s_per_iteration": 1},
            env_runners={"num_env_runners": 1},
        ),
        "external": external(top={"stop": {"iterations": 2}}, training=small["training"]),
        "replay buffer": spec(
            "DQN",
            top={"stop": {"iterations": 2}},
            training={"num_steps_sampled_before_learning_starts": 50},
            rl_module={"model_config": {"fcnet_hiddens": [8], "head_fcnet_hiddens": [8]}},
            reporting={"min_sample_timesteps_per_iteration": 100, "min_time_s_per_iteration": 0},
        ),
        "central critic and mapping function": tiny(
            "pettingzoo:mpe/simple_speaker_listener-v4",
            top=with_critic,
            multi_agent={"policies": ["speaker", "listener"]},
        ),
        "recorded data": spec_from(cloning),
    }


def wait_as_a_client(rlweb, pk):
    """Returns the run once it has ended, and plays for it if it is external."""

    def play():
        run = rlweb.run(pk)
        if address := run["external"]:
            client = PolicyClient(address["url"], key=address["key"], patience=0)
            try:
                episode = client.start_episode()
                for step in range(20):
                    client.log_returns(episode, client.get_action(episode, [step / 20, 0.0]))
                client.end_episode(episode, [1.0, 0.0])
            except ConnectionError:  # The run has reached its stop condition.
                pass
        return run if run["state"] in ENDED else None

    return wait_for(play, f"run {pk}", timeout=600)


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    target = Path(__file__).with_name(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        with Installation(Path(folder)) as rlweb:
            rlweb.start(cpus=4)
            rlweb.api("POST", "packages/sides", data=zipped({"sides.py": SIDES})).raise_for_status()
            for name, spec in specs().items():
                run = wait_as_a_client(rlweb, rlweb.launch(spec | {"name": name}))
                assert run["state"] == "finished", run["reason"]
                if name == "normalised and stacked":
                    route = f"checkpoints/{run['checkpoints'][-1]['id']}/dataset-jobs"
                    rlweb.job(route, name="played", episodes=10, explore=True)
        with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3")) as database:
            with database:  # Python's warnings name the paths of whoever runs this.
                database.execute("DELETE FROM runs_logchunk")
            database.execute("VACUUM")
        for passing in ("logs", "static"):
            shutil.rmtree(rlweb.data / passing)
        shutil.make_archive(str(target / "checkpoints"), "xztar", rlweb.data)
    (target / "scripts.json").write_text(json.dumps(scripts(), indent=0) + "\n")


def scripts():
    """Returns them by preset. An external run has none, and an offline one's needs its data."""
    from trainer.spec.building.script import script_of
    from trainer.spec.validation.checking import check

    presets = {path.stem: preset(path.stem) for path in sorted(ROOT.glob("examples/*.yaml"))}
    checked = {
        slug: check(spec)
        for slug, spec in presets.items()
        if "external" not in spec and "offline_data" not in spec["config"]
    }
    return {slug: script_of(each.valid_spec(), each.agents, {}) for slug, each in checked.items()}


if __name__ == "__main__":
    main()
