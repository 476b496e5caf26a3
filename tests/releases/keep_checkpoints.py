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

from tests.installation import ENDED, ROOT, Installation, preset, wait_for
from trainer.external import PolicyClient


def specs():
    """Returns a run for each group of classes that a checkpoint's pickles name."""
    from tests.builders import spec, tiny  # Once Django is set up.
    from tests.external.served import external

    small = tiny()["config"]
    game = preset("ppo-tic-tac-toe", stop={"iterations": 3})
    game["config"] |= {name: small[name] for name in ("training", "rl_module")}
    game["config"]["env_runners"]["num_envs_per_env_runner"] = 1
    game["self_play"] |= {"threshold": 0.01, "games": 5, "max_snapshots": 2}
    queued = {"learner_queue": {"policy": "drop_oldest"}, "stop": {"iterations": 2}}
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
            for name, spec in specs().items():
                run = wait_as_a_client(rlweb, rlweb.launch(spec | {"name": name}))
                assert run["state"] == "finished", run["reason"]
        with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3")) as database:
            with database:  # Python's warnings name the paths of whoever runs this.
                database.execute("DELETE FROM runs_logchunk")
            database.execute("VACUUM")
        for passing in ("logs", "static"):
            shutil.rmtree(rlweb.data / passing)
        shutil.make_archive(str(target / "checkpoints"), "xztar", rlweb.data)
    (target / "scripts.json").write_text(json.dumps(scripts(), indent=0) + "\n")


def scripts():
    from trainer.spec.checking import check
    from trainer.spec.script import script_of

    checked = {path.stem: check(preset(path.stem)) for path in sorted(ROOT.glob("examples/*.yaml"))}
    return {
        slug: script_of(each.valid_spec(), each.agents, {})
        for slug, each in checked.items()
        if slug != "ppo-external"  # An external run has no script.
    }


if __name__ == "__main__":
    main()
