"""Runs that learn from simulators in other processes, and checkpoints that are served."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

from tests.builders import RELAY, RELAY_RULES, tiny
from tests.external.served import BOX, TWO, external
from tests.installation import ENDED, preset, wait_for
from trainer.external import PolicyClient, PolicyError

pytestmark = pytest.mark.needs("redis-server", "chromium")
FULL = pytest.mark.full
PLAYS, EVALUATES, LOGS = 0, 0.5, -0.5
SMALL = {"train_batch_size_per_learner": 64, "minibatch_size": 32, "num_epochs": 2, "lr": 0.01}


def address_of(rlweb, pk):
    run = rlweb.wait(pk, lambda run: run["external"])
    assert run["state"] == "running", run["reason"]
    return run["external"]


def client_of(address):
    return PolicyClient(address["url"], key=address["key"], patience=0)


@contextmanager
def clients(address, *marks):
    options = {PLAYS: [], EVALUATES: ["--evaluate"], LOGS: ["--log-random-actions"]}
    program = [sys.executable, Path(__file__).with_name("marked_client.py"), *address.values()]
    with ExitStack() as stack:
        for mark in marks:
            process = subprocess.Popen(
                [*program, str(mark), *options[mark]], stdout=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        yield


def cartpole(slug, goal):
    spec = preset(slug, seed=0, stop={"return": goal, "env_steps": 200_000})
    spec["config"]["environment"]["env"] = "external"
    for name in ("num_env_runners", "num_envs_per_env_runner"):
        spec["config"].get("env_runners", {}).pop(name, None)
    return spec | {
        "external": {"observation_space": {"type": "Box", "shape": [5]}, "action_space": TWO}
    }


def learnt(rlweb, spec, *marks):
    pk = rlweb.launch(spec)
    with clients(address_of(rlweb, pk), *marks):
        run = rlweb.wait(pk, timeout=900, every=1)
    print(
        spec["algorithm"],
        run["wall_time"],
        run["env_steps"],
        rlweb.api("GET", f"runs/{pk}/pipeline").json(),
    )
    assert (run["state"], run["return_mean"] >= spec["stop"]["return"]) == ("finished", True), run[
        "reason"
    ]
    return run


@pytest.mark.stress
def test_ppo_learns_from_one_client_and_nothing_from_another_that_evaluates(rlweb, spy):
    run = learnt(rlweb, cartpole("ppo-external", 150) | spy("MarksPpo"), PLAYS, EVALUATES)
    assert {mark for batch in spy.notes() for mark in batch} == {PLAYS}
    evaluated = rlweb.episodes(run["id"], evaluation="true")
    assert max(each["return"] for each in evaluated) >= 150
    assert all(each["return"] == each["length"] for each in rlweb.episodes(run["id"], limit=1000))
    assert [(each["role"], each["bundle"]) for each in run["actors"]] == [
        ("main process", 0),
        ("policy server", 1),
    ]


@FULL
def test_dqn_also_learns_from_a_third_that_logs_actions(rlweb, spy):
    spec = cartpole("dqn-cartpole", 100) | spy("MarksDqn")
    run = learnt(rlweb, spec, PLAYS, EVALUATES, LOGS)
    assert {mark for batch in spy.notes() for mark in batch} == {PLAYS, LOGS}
    logged = rlweb.api("GET", f"runs/{run['id']}/episodes?module=logged").json()["results"]
    assert 10 < np.mean([each["return"] for each in logged]) < 40


@FULL
def test_appo_learns_from_a_client(rlweb):
    learnt(rlweb, cartpole("appo-cartpole", 100), PLAYS)


def play(client, observe, pay, *, steps=4, mask=None, **options):
    """Returns each observation with its action."""
    episode, turns = client.start_episode(**options), []
    for _ in range(steps):
        action = client.get_action(episode, seen := observe(), mask)
        client.log_returns(episode, pay(seen, action), {"score": 1})
        turns.append((seen, action))
    client.end_episode(episode, observe())
    return turns


def play_to_the_end(rlweb, pk, *arguments, **options):
    client = client_of(address_of(rlweb, pk))

    def has_ended():
        try:
            for _ in range(5):
                play(client, *arguments, **options)
        except ConnectionError:
            pass
        return rlweb.run(pk)["state"] in ENDED

    wait_for(has_ended, f"run {pk}", timeout=600, every=0.01)
    run = rlweb.run(pk)
    assert run["state"] == "finished", run["reason"]
    return run


@FULL
def test_sac_learns_from_a_client(rlweb):
    rng = np.random.default_rng(0)
    training = {
        "num_steps_sampled_before_learning_starts": 200,
        "train_batch_size_per_learner": 64,
        "gamma": 0.1,
    }
    training |= {"actor_lr": 0.003, "critic_lr": 0.003, "initial_alpha": 0.01}
    does = {"type": "Box", "low": 0, "high": 10, "shape": [1]}
    top = {"stop": {"return": -4, "env_steps": 5000}}
    pk = rlweb.launch(external("SAC", does=does, top=top, training=training))
    run = play_to_the_end(
        rlweb, pk, lambda: rng.uniform(-1, 1, 2), lambda _, action: -abs(action[0] - 8)
    )
    assert run["return_mean"] >= -4


@contextmanager
def serving(rlweb, checkpoint, **options):
    asked = rlweb.api("POST", f"checkpoints/{checkpoint}/servers", json=options).json()
    route = f"servers/{asked['id']}"
    wait_for(lambda: rlweb.api("GET", route).json()["state"] in ("running", *ENDED), route)
    server = rlweb.api("GET", route).json()
    assert server["state"] == "running", server["reason"]
    yield client_of(server["external"])
    rlweb.api("POST", f"{route}/stop")
    wait_for(lambda: rlweb.api("GET", route).json()["state"] == "stopped", route)


@pytest.mark.full
def test_a_policy_for_dict_observations_acts_alike_served_and_exported(page, rlweb, tmp_path):
    rng = np.random.default_rng(0)
    sees = {"type": "Dict", "spaces": {"it's": BOX, "lamp": {"type": "Discrete", "n": 3}}}

    def observe():
        return {"it's": rng.uniform(-1, 1, 2), "lamp": rng.integers(3)}

    top = {"stop": {"return": 3.5, "env_steps": 20_000}, "observations": {"normalize": True}}
    pk = rlweb.launch(
        external(
            "PPO", sees, {"type": "Discrete", "n": 3}, top=top, training=SMALL | {"gamma": 0.1}
        )
    )
    page.goto(f"/runs/{pk}")
    expect(page.locator(".clients")).to_contain_text("Waiting for clients.")
    curl, python = (page.locator(f".{name} pre").text_content() for name in ("curl", "python"))
    said = subprocess.check_output(["bash", "-c", curl], text=True).splitlines()
    assert (len(said), said[1][:10], said[2:]) == (4, '{"action":', ["{}", "{}"])
    (tmp_path / "policy_client.py").write_bytes(page.request.get("/policy_client.py").body())
    assert len(subprocess.check_output([sys.executable, "-c", python], cwd=tmp_path).split()) == 3
    wait_for(lambda: rlweb.run(pk)["episode_count"] == 2, "both episodes")
    assert [(e["return"], e["evaluation"]) for e in rlweb.episodes(pk)] == [(1, True), (3, True)]

    run = play_to_the_end(rlweb, pk, observe, lambda seen, action: float(action == seen["lamp"]))
    assert (run["return_mean"] >= 3.5, run["external"]) == (True, None)
    checkpoint = run["checkpoints"][-1]["id"]
    with serving(rlweb, checkpoint) as client:
        turns = play(client, observe, lambda *_: 0, steps=200)
        assert {action for _, action in play(client, observe, lambda *_: 0, mask=[0, 0, 1])} == {2}
    export = rlweb.job(f"checkpoints/{checkpoint}/exports")
    assert export["state"] == "finished", export["reason"]
    assert (export["model"]["observations"], export["model"]["differing"]) == (500, 0)
    session = onnxruntime.InferenceSession(rlweb.api("GET", f"exports/{export['id']}/file").content)
    batch = {
        "observation.it's": np.array([seen["it's"] for seen, _ in turns], np.float32),
        "observation.lamp": np.array([seen["lamp"] for seen, _ in turns]),
    }
    assert session.run(None, batch)[0].tolist() == [action for _, action in turns]
    assert np.mean([action == seen["lamp"] for seen, action in turns]) > 0.9


@FULL
def test_a_run_that_waits_can_be_saved_stopped_and_resumed_at_its_address(rlweb):
    lstm = {
        "model_config": {
            "fcnet_hiddens": [8],
            "use_lstm": True,
            "lstm_cell_size": 4,
            "max_seq_len": 4,
        }
    }
    pk = rlweb.launch(external(training=SMALL, rl_module=lstm))
    client = client_of(address := address_of(rlweb, pk))
    assert rlweb.run(pk)["clients"]["is_waiting"]
    play(client, lambda: [0, 0], lambda *_: 1, steps=150, mask=[1, 1])
    rlweb.wait(pk, lambda run: run["iteration"] == 2)
    rlweb.api("POST", f"runs/{pk}/checkpoints")
    assert rlweb.wait(pk, lambda run: run["checkpoints"])["state"] == "running"
    unfinished = client.start_episode()
    rlweb.api("POST", f"runs/{pk}/stop")
    run = rlweb.wait(pk)
    assert (run["state"], run["env_steps"], run["return_mean"]) == ("stopped", 128, 150)

    assert rlweb.api(
        "POST", f"runs/{pk}/resume", json={"stop": {"seconds": run["wall_time"] + 10}}
    ).ok
    assert address_of(rlweb, pk) == address
    with pytest.raises(PolicyError, match="unknown"):
        client.get_action(unfinished, [0, 0])
    play(client, lambda: [0, 0], lambda *_: 1, steps=70)
    run = rlweb.wait(pk)
    assert (run["state"], run["env_steps"], run["episode_count"]) == ("finished", 192, 2)
    export = rlweb.job(f"checkpoints/{run['checkpoints'][-1]['id']}/exports")
    assert "action_mask" in [each["name"] for each in export["model"]["description"]["inputs"]]


@FULL
def test_one_module_of_several_is_served_as_it_plays(rlweb):
    from trainer.envs import registry

    top = {"mapping": RELAY_RULES, "observations": {"normalize": True, "frame_stack": 2}}
    checkpoint = rlweb.train(tiny(RELAY, top=top))["checkpoints"][-1]["id"]
    (replay,) = rlweb.job(f"checkpoints/{checkpoint}/recordings")["episodes"]
    recorded = rlweb.session.get(rlweb.url + replay["trace"]).json()["actions"]["pacer"]
    game = registry.make(RELAY, {})
    seen, _ = game.reset(seed=0)
    with serving(rlweb, checkpoint, module="steady") as client:
        episode = client.start_episode()
        for _, action in recorded:
            assert client.get_action(episode, seen["pacer"]) == pytest.approx(action, abs=1e-3)
            seen, *_ = game.step(
                {agent: game.action_space(agent).sample() for agent in game.agents}
            )


@FULL
def test_what_was_learnt_shows_once_clients_fall_silent(rlweb):
    pk = rlweb.launch(external("DQN", training={"num_steps_sampled_before_learning_starts": 50}))
    play(client_of(address_of(rlweb, pk)), lambda: [0, 0], lambda *_: 1, steps=80)
    run = rlweb.wait(pk, lambda run: run["env_steps"] == 80)
    assert (run["state"], run["return_mean"]) == ("running", 80)
