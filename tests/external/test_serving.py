"""Calls over HTTP, and what a learner then gets."""

import gc
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.external.served import BOX, KEY, external, served
from trainer.envs.spaces import example_of
from trainer.external import PolicyClient, PolicyError, calls, episodes, web
from trainer.user_code import CodeError

SEEN = [0.0, 0.5]
LSTM = {
    "rl_module": {"model_config": {"fcnet_hiddens": [8], "use_lstm": True, "lstm_cell_size": 4}}
}


@pytest.fixture
def ppo():
    with served(external()) as found:
        yield found


def post(server, name, body, key=KEY):
    with requests.Session() as session:
        session.trust_env = False
        data = body if isinstance(body, bytes) else json.dumps(body)
        headers = {"Authorization": f"Bearer {key}"}
        reply = session.post(f"{server.url}/v1/{name}", data=data, headers=headers, timeout=30)
    return reply.status_code, reply.json()


def test_the_client_imports_nothing_beyond_the_standard_library():
    program = (
        "import sys; had = {*sys.modules}; import trainer.external; print(*{*sys.modules} - had)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"trainer"}


def test_a_client_gives_the_terms_of_its_rewards(ppo):
    episode = ppo.client.start_episode()
    for speed in (1.0, 2.5):
        ppo.client.get_action(episode, SEEN)
        ppo.client.log_returns(episode, speed - 0.25, {"reward_speed": speed, "fuel_cost": 0.25})
    ppo.client.end_episode(episode, SEEN)
    assert ppo.terms == {"reward_speed": 3.5, "fuel_cost": -0.5}


def test_rewards_add_up_between_two_actions(ppo):
    client = ppo.client
    episode = client.start_episode()
    taken = [client.get_action(episode, SEEN)]
    for _ in range(3):
        client.log_returns(episode, 1.0)
    taken += [client.get_action(episode, np.array([0.25, 0]))]
    client.end_episode(episode, [1, 1], truncated=True)
    (chunk,) = ppo.chunks()
    assert (list(chunk.get_rewards()), list(chunk.get_actions())) == ([3, 0], taken)
    assert chunk.get_observations().tolist() == [SEEN, [0.25, 0], [1, 1]]
    assert (chunk.is_truncated, chunk.is_terminated) == (True, False)
    assert ppo.ended == [(episode, 3, 2, True)]


def test_an_episode_with_no_action_is_accepted_and_not_trained_on(ppo):
    ppo.client.end_episode(ppo.client.start_episode("brief"), None)
    assert (ppo.chunks(), len(ppo.handler.episodes)) == ([], 0)


def test_actions_are_drawn_as_their_stored_chances_say(ppo):
    with torch.no_grad():
        list(ppo.runner.module.parameters())[-1].copy_(torch.tensor([0.0, 1.5]))
    names = [ppo.client.start_episode() for _ in range(2)]
    taken = [
        a for _ in range(400) for a in ppo.client.get_actions(dict.fromkeys(names, SEEN)).values()
    ]
    chunk, _ = ppo.chunks()
    chances = torch.softmax(torch.tensor(chunk.get_extra_model_outputs("action_dist_inputs")), -1)
    assert np.mean(taken) == pytest.approx(chances[0, 1].item(), abs=0.07)
    assert chances[0, 1] > 0.65
    stored = np.exp(chunk.get_extra_model_outputs("action_logp"))
    assert stored == pytest.approx(chances[range(len(chunk)), chunk.get_actions()].numpy())


def test_one_episode_with_training_off_leaves_those_that_log_actions_alone():
    with served(external("DQN", top={"observations": {"normalize": True}})) as server:
        client = server.client
        watched = client.start_episode(training_enabled=False)
        loggers = [client.start_episode() for _ in range(3)]
        for _ in range(100):
            client.get_action(watched, [1e6, 1e6])
            for number, each in enumerate(loggers):
                client.log_action(each, SEEN, number % 2)
        for each in (watched, *loggers):
            client.end_episode(each, SEEN)
        assert [length for _, _, length, _ in server.ended] == [100] * 4
        assert [set(each.get_actions()) for each in server.chunks()] == [{0}, {1}, {0}]
        (stats,) = server.runner.get_state()["env_to_module_connector"]["MeanStdFilter"][None][
            "running_stats"
        ]
        assert stats["num_pushes"] == 303


def test_ten_thousand_episodes_at_once_each_keep_their_own_steps(ppo):
    rng, names = random.Random(0), list(range(10_000))

    def send(made):
        for start in range(0, len(made), calls.MAX_CALLS):
            assert not any(
                "error" in each for each in ppo.client.batch(made[start : start + calls.MAX_CALLS])
            )

    send([{"call": "start_episode", "episode_id": str(n)} for n in names])
    scripts = {
        n: [
            {"call": "get_action", "observation": [n, 0]},
            {"call": "log_returns", "reward": n},
            {"call": "get_action", "observation": [n, 1]},
            {"call": "end_episode", "observation": [n, 2]},
        ]
        for n in names
    }
    send([scripts[n].pop(0) | {"episode_id": str(n)} for n in rng.sample(names * 4, 40_000)])
    assert sorted((int(name), total) for name, total, _, _ in ppo.ended) == [(n, n) for n in names]
    found = sorted((c.get_return(), c.get_observations().tolist()) for c in ppo.chunks())
    assert found == [(n, [[n, 0], [n, 1], [n, 2]]) for n in names]


def test_each_episode_has_its_own_memory():
    sees = np.random.default_rng(0).uniform(-1, 1, (3, 150, 2))
    with served(external(does=BOX, **LSTM)) as server:
        client = server.client
        alone = []
        for steps in sees:
            episode = client.start_episode(training_enabled=False)
            alone.append([client.get_action(episode, each) for each in steps])
        names = [client.start_episode(training_enabled=False) for _ in sees]
        mixed = [
            list(client.get_actions(dict(zip(names, sees[:, t], strict=True))).values())
            for t in range(150)
        ]
        fresh = client.get_action(client.start_episode(training_enabled=False), sees[0, -1])
    assert np.swapaxes(mixed, 0, 1) == pytest.approx(np.array(alone), abs=1e-5)
    assert fresh != pytest.approx(alone[0][-1], abs=1e-4)


def test_abandoned_episodes_expire_and_are_let_go(monkeypatch):
    monkeypatch.setattr(episodes, "_MAX_CLOSED", 20)
    with served(external(), timeout_s=1e-9, batch=10) as server:
        for _ in range(200):
            episode = server.client.start_episode()
            server.client.get_action(episode, SEEN)
            server.client.get_action(episode, SEEN)
            server.handler.episodes.expire()
        with pytest.raises(PolicyError, match=r"has expired.*\(410\)"):
            server.client.get_action(episode, SEEN)
        gc.collect()
        assert sum(type(each) is episodes.Episode for each in gc.get_objects()) == 30  # Queued.
        assert (server.handler.episodes.expired, len(server.handler.episodes), server.ended) == (
            200,
            0,
            [],
        )


def test_an_episode_that_lost_a_batch_goes_on_under_another_id():
    with served(external("DQN"), batch=2) as server:
        episode, taken = server.client.start_episode(), []
        for steps in (3, 2, 8):
            for _ in range(steps):
                server.client.get_action(episode, SEEN)
            taken += server.chunks()
    assert [each.t_started for each in taken] == [0, 2, 6, 8, 10]
    assert [each.id_ == taken[0].id_ for each in taken] == [True, True, False, False, False]
    assert len({each.id_ for each in taken}) == 2


def test_a_request_that_is_sent_again_is_applied_once(ppo):
    def twice(name, request_id, **arguments):
        first, second = (post(ppo, name, arguments | {"request_id": request_id}) for _ in range(2))
        assert (first[0], first) == (200, second)
        return first[1]

    named = twice("start_episode", "1")
    twice("get_action", "2", observation=SEEN, **named)
    twice("batch", "3", calls=[{"call": "log_returns", "reward": 2, **named}] * 2)
    assert post(ppo, "log_returns", {"request_id": "3", "reward": 5, **named})[0] == 409
    twice("end_episode", "4", observation=SEEN, **named)
    for _ in range(300):
        ppo.client.start_episode()
    twice("end_episode", "4", observation=SEEN, **named)
    assert ppo.ended == [(named["episode_id"], 4, 1, False)]


def test_the_client_sends_again_when_a_reply_is_lost(ppo, monkeypatch):
    episode = ppo.client.start_episode()
    ppo.client.get_action(episode, SEEN)
    connection = ppo.client._connection()
    receive = connection.getresponse

    def lose():
        receive().read()
        monkeypatch.undo()
        raise ConnectionResetError

    monkeypatch.setattr(connection, "getresponse", lose)
    ppo.client.log_returns(episode, 1)
    ppo.client.end_episode(episode, SEEN)
    assert ppo.ended == [(episode, 1, 1, False)]


def test_threads_share_a_client(ppo):
    def play(number):
        episode = ppo.client.start_episode(str(number))
        for _ in range(5):
            ppo.client.get_action(episode, SEEN)
            ppo.client.log_returns(episode, number)
        ppo.client.end_episode(episode, SEEN)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(play, range(16)))
    assert sorted(total for _, total, _, _ in ppo.ended) == list(range(0, 80, 5))


REFUSED = [
    ("get_action", {"episode_id": "nobody", "observation": SEEN}, 404, "'nobody' is unknown"),
    ("get_action", {"episode_id": "over", "observation": SEEN}, 410, "has ended"),
    ("get_action", {"observation": [1, 2, 3]}, 400, "shape (3,), and its space (2,)"),
    ("get_action", {"observation": [1, None]}, 400, "only numbers"),
    ("get_action", {"observation": [1, float("nan")]}, 400, "not finite"),
    ("get_action", {"obs": SEEN}, 400, "observation: Field required"),
    ("get_action", {"observation": SEEN, "action_mask": [0, 0]}, 400, "allows no action"),
    ("get_action", {"observation": SEEN, "action_mask": [1]}, 400, "a list of 2"),
    ("log_returns", {"reward": float("inf")}, 400, "reward: Input should be a finite"),
    ("log_returns", {"reward": 1e300}, 400, "finite as a float32"),
    ("log_returns", {"reward": "1"}, 400, "reward: Input should be a valid number"),
    ("log_action", {"observation": SEEN, "action": 1}, 400, "PPO learns only from actions that it"),
    ("end_episode", {"observation": 3}, 400, "shape"),
    ("end_episode", {"observation": SEEN, "done": True}, 400, "truncated, and no done"),
    ("start_episode", {}, 409, "already open"),
    ("step", {}, 404, "No such call"),
    ("batch", b'{"calls": [%b]}' % b",".join([b"{}"] * 5000), 413, "at most 4,096 calls"),
    ("get_action", b"\x80\x04K\x01.", 400, "not JSON"),
    ("get_action", b"[" * 100_000, 400, "not JSON"),
    ("get_action", b" " * (calls.MAX_BODY_BYTES + 1), 413, "at most 16 MB"),
]


def test_a_bad_call_is_refused_by_its_cause_and_harms_nothing(ppo):
    client = ppo.client
    client.end_episode(client.start_episode("over"), SEEN)
    client.get_action(episode := client.start_episode(), SEEN)
    for name, body, status, words in REFUSED:
        sent = body if isinstance(body, bytes) else {"episode_id": episode} | body
        found, reply = post(ppo, name, sent)
        assert (found, words in reply["error"]) == (status, True), reply
    with pytest.raises(PolicyError, match=r"key is wrong.*401"):
        PolicyClient(ppo.url, key="another").log_returns(episode, 1)
    with pytest.raises(PolicyError, match="at most 16 MB"):
        client.get_action(episode, "x" * 2 * calls.MAX_BODY_BYTES)
    client.end_episode(episode, SEEN)
    assert ppo.ended == [(episode, 0, 1, False)]


def test_open_episodes_have_a_cap(ppo, monkeypatch):
    assert episodes.MAX_OPEN > 10_000
    monkeypatch.setattr(episodes, "MAX_OPEN", 2)
    results = ppo.client.batch([{"call": "start_episode"}] * 3)
    assert [each.get("status") for each in results] == [None, None, 429]


def test_a_mask_holds_for_each_part_of_an_action():
    with served(external(does={"type": "MultiDiscrete", "nvec": [2, 3]})) as server:
        episode = server.client.start_episode()
        taken = {
            tuple(server.client.get_action(episode, SEEN, [[0, 1], [1, 0, 1]])) for _ in range(60)
        }
        assert taken == {(1, 0), (1, 2)}
        with pytest.raises(PolicyError, match="allows no action"):
            server.client.get_action(episode, SEEN, [1, 1, 0, 0, 0])


def test_dqn_refuses_a_mask_that_it_would_ignore():
    with served(external("DQN")) as server, pytest.raises(PolicyError, match="DQN cannot honour"):
        server.client.get_action(server.client.start_episode(), SEEN, [0, 1])


def test_a_logged_continuous_action_is_stored_on_the_networks_scale():
    with served(
        external("SAC", does={"type": "Box", "low": 0, "high": 10, "shape": [1]})
    ) as server:
        episode = server.client.start_episode()
        server.client.log_action(episode, SEEN, [7.5])
        (given,) = server.client.get_action(episode, SEEN)
        server.client.end_episode(episode, SEEN)
        assert server.chunks()[0].get_actions()[:, 0] == pytest.approx(
            [0.5, given / 5 - 1], abs=1e-6
        )


def test_a_port_that_is_taken_is_left_for_another_unless_it_was_asked_for():
    with web.listen("127.0.0.1", None, insists=False) as first:
        port = first.getsockname()[1]
        with web.listen("127.0.0.1", port, insists=False) as second:
            assert second.getsockname()[1] != port
        with pytest.raises(CodeError, match=f"port {port}: Address already in use"):
            web.listen("127.0.0.1", port, insists=True)


ANY = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["e", *calls.CALLS, SEEN]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=6,
)


def test_any_call_is_answered_or_refused(ppo):
    keys = st.sampled_from(
        sorted({name for each in calls.CALLS.values() for name in each.model_fields})
    )

    @settings(max_examples=200)
    @given(st.sampled_from(list(calls.CALLS)), st.dictionaries(keys, ANY, max_size=3))
    def holds(name, arguments):
        start = {"call": "start_episode", "episode_id": "e"}
        _, result = ppo.client.batch([start, {"call": name, "episode_id": "e", **arguments}])
        assert result.get("status", 200) < 500

    holds()


def test_kept_observations_outlast_a_second_checkpoint(ppo):
    names = [each["episode_id"] for each in ppo.client.batch([{"call": "start_episode"}] * 500)]
    for _ in range(2):
        ppo.client.get_actions(dict.fromkeys(names, SEEN))
        assert sum(map(len, ppo.handler.samples.for_checkpoint()["episodes"])) == 500


def test_a_forked_process_gets_a_connection_of_its_own(ppo, monkeypatch):
    parents = ppo.client._connection()
    monkeypatch.setattr("os.getpid", lambda: -1)
    assert ppo.client._connection() is not parents


def test_one_refused_episode_does_not_cost_the_others_their_actions(ppo):
    with pytest.raises(PolicyError, match="unknown") as raised:
        ppo.client.get_actions({ppo.client.start_episode("a"): SEEN, "b": SEEN}, {"a": 1})
    assert (list(raised.value.actions), list(raised.value.refused)) == (["a"], ["b"])


def test_what_would_not_be_finite_is_never_acted_on():
    with served(external(sees=BOX | {"dtype": "float64"})) as server:
        episode = server.client.start_episode()
        with pytest.raises(PolicyError, match="not finite as a float32"):
            server.client.get_action(episode, [1e300, 0])
        server.client.get_action(episode, SEEN)
        next(server.runner.module.parameters()).data.fill_(np.nan)
        with pytest.raises(PolicyError, match="output is not finite"):
            server.client.get_action(episode, SEEN)
        assert (server.chunks(), len(server.handler.episodes)) == ([], 0)


def test_the_example_observation_has_a_legal_mask():
    sees = {"type": "Dict", "spaces": {"x": BOX, "action_mask": {"type": "Box", "shape": [2]}}}
    with served(external(sees=sees)) as server:
        example = example_of(server.handler.actor.agent.observation_space)["parts"]
        assert server.client.get_action(server.client.start_episode(), example) in (0, 1)
