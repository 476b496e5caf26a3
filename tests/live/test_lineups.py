"""Who played whom, on a real installation."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.builders import RELAY, RELAY_RULES, tiny
from tests.files import zipped
from tests.installation import preset

pytestmark = pytest.mark.needs("redis-server", "chromium")

TELLTALES = {"zero": 0, "one": 1, "two": 2, "three": 3}


def traffic(rlweb, books, fragment, iterations, **env_config):
    source = Path(__file__).with_name("traffic.py").read_bytes()
    assert rlweb.api("POST", "packages/traffic", data=zipped({"traffic.py": source})).ok
    top = {
        "code": {"package": "traffic", "modules": {"three": "traffic.Three"}},
        "modules": {name: {"kind": "fixed", "action": n} for name, n in TELLTALES.items() if n < 3},
        "mapping": [
            {"agents": "car_0", "choose": {"zero": 1, "three": 1}, "swap": True},
            {"agents": "car_*", "choose": {"one": 1, "three": 1}, "swap": True},
            {"agents": "bike_*", "choose": dict.fromkeys(TELLTALES, 1)},
        ],
    }
    batch = max(2 * fragment, 56)
    return rlweb.train(
        tiny(
            "code:traffic.Traffic",
            top=top,
            stop={"iterations": iterations},
            environment={"env_config": {"books": str(books), **env_config}},
            env_runners={"num_env_runners": 2, "rollout_fragment_length": fragment},
            training={"train_batch_size_per_learner": batch, "minibatch_size": 28, "num_epochs": 1},
        )
    )


@pytest.mark.parametrize(
    ("fragment", "iterations"),
    [
        (7, 20),
        pytest.param(1, 20, marks=pytest.mark.full),
        pytest.param(200, 4, marks=pytest.mark.full),
    ],
)
def test_each_stored_module_is_the_one_that_acted(rlweb, tmp_path, fragment, iterations):
    run = traffic(rlweb, books := tmp_path / "books", fragment, iterations)
    assert (run["state"], run["runner_restarts"]) == ("finished", 0), run["reason"]
    truth = {key: rest for key, *rest in map(json.loads, books.read_text().splitlines())}
    episodes = rlweb.episodes(run["id"])
    assert len(episodes) == len(truth) > 50
    for episode in episodes:
        length, account = truth.pop(episode["agents"][0]["info"]["key"])
        stored = {
            part["agent"]: {
                "actions": [TELLTALES[part["module"]]] * part["steps"],
                **{name: part[name] for name in ("return", "joined", "left")},
            }
            for part in episode["agents"]
        }
        assert (episode["length"], stored) == (length, account)
    seats = {(part["agent"], part["module"]) for each in episodes for part in each["agents"]}
    assert {module for agent, module in seats if agent == "bike_7"} == set(TELLTALES)
    assert {module for agent, module in seats if agent == "car_0"} == {"zero", "one", "three"}


@pytest.mark.full
def test_an_uncovered_agent_that_turns_up_fails_the_run_by_name(rlweb, tmp_path):
    run = traffic(rlweb, tmp_path / "books", 7, 1000, bus=True)
    assert (run["state"], run["reason"]) == ("failed", "No mapping rule covers the agent bus_0.")


def test_rock_paper_and_scissors_give_the_cycle_and_a_cell_leads_to_an_episode(page, rlweb):
    hands = ["rock", "paper", "scissors"]
    top = {
        "modules": {name: {"kind": "fixed", "action": n} for n, name in enumerate(hands)},
        "mapping": [{"agents": "*", "choose": dict.fromkeys(hands, 1)}],
    }
    rounds = {"env_config": {"max_cycles": 2}}
    pk = rlweb.launch(
        tiny("pettingzoo:classic/rps-v2", top=top, stop={"iterations": 6}, environment=rounds)
    )
    page.goto(f"/runs/{pk}/matchups")
    assert rlweb.wait(pk)["state"] == "finished"
    expect(page.locator("#pulse .state")).to_have_text("finished")
    cells = rlweb.api("GET", f"runs/{pk}/matchups").json()["matchups"]
    assert len(cells) == 9
    for cell in cells:
        lead = (hands.index(cell["module"]) - hands.index(cell["opponent"])) % 3
        assert cell[["draws", "wins", "losses"][lead]] == cell["games"] > 0
    assert (
        sum(c["games"] for c in cells if c["module"] <= c["opponent"])
        == rlweb.run(pk)["episode_count"]
    )

    expect(page.locator("#ratings .legendtext")).to_have_text(hands)
    games = next(c["games"] for c in cells if (c["module"], c["opponent"]) == ("paper", "rock"))
    page.get_by_title(f"paper against rock: {games} games").click()
    expect(page.locator("#count")).to_have_text(str(games))
    expect(page.locator("#pairings g.ytick")).to_have_count(6)
    page.locator("#found tbody a").first.click()
    expect(page.locator("#games")).to_have_text("paper beat rock")
    expect(page.locator("#agents .timeline")).to_have_count(2)


@pytest.mark.full
def test_a_region_lists_its_episodes_and_two_checkpoints_play_side_by_side(page, rlweb):
    saving = {"checkpoints": {"every_iterations": 4, "replays": 1}}
    run = rlweb.train(tiny("CartPole-v1", top=saving, stop={"iterations": 8}))
    page.goto(f"/runs/{run['id']}/episodes")
    expect(page.locator("#dots .point")).to_have_count(run["episode_count"])
    page.locator("#dots").scroll_into_view_if_needed()
    box = page.locator("#dots .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + box["height"] * 0.2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + box["height"] * 0.98, steps=5)
    page.mouse.up()
    expect(page).to_have_url(re.compile("env_steps_min=.*return_max="))
    region = page.url.partition("?")[2].replace("&y=return", "")  # Only the page has a y axis.
    inside = rlweb.api("GET", f"runs/{run['id']}/episodes?{region}").json()
    assert 0 < len(inside["results"]) < run["episode_count"]
    expect(page.locator("#dots .point")).to_have_count(len(inside["results"]))
    page.go_back()
    expect(page.locator("#dots .point")).to_have_count(run["episode_count"])
    page.go_forward()
    page.get_by_role("link", name="Return").click()
    best = max(inside["results"], key=lambda each: (each["return"], each["id"]))
    expect(page.locator("#found tbody a").first).to_have_text(str(best["number"]))

    page.get_by_role("link", name="Replays").click()
    expect(page.locator(".player[data-ready]")).to_have_count(2)
    page.get_by_role("button", name="Play both").click()
    for player in page.locator(".player").all():
        steps = int(player.get_by_label("Step").get_attribute("max"))
        expect(player.locator("output")).to_have_text(f"step {steps} of {steps}")
        player.get_by_label("Step").fill("5")
        expect(player.locator(".so-far")).to_have_text("5")
        expect(player.locator("video")).to_have_js_property("videoWidth", 480)
        times = player.locator("video").evaluate("video => [video.currentTime, video.duration]")
        assert times == pytest.approx([5.5 / 50, (steps + 1) / 50], abs=0.011)


def recorded(rlweb, checkpoint, **options):
    recording = rlweb.job(f"checkpoints/{checkpoint['id']}/recordings", **options)
    assert recording["state"] == "finished", recording["reason"]
    (episode,) = recording["episodes"]
    return episode, rlweb.session.get(rlweb.url + episode["trace"]).json()


@pytest.mark.full
def test_borrowed_weights_act_as_they_did_and_a_game_with_no_frames_has_traces(rlweb):
    wide = {
        "mapping": RELAY_RULES,
        "modules": {"steady": {"model_config": {"fcnet_hiddens": [32]}}},
    }
    lender = rlweb.train(tiny(RELAY, top=wide, debugging={"seed": 1}))["checkpoints"][-1]
    frozen = {"steady": {"kind": "frozen", "checkpoint": lender["id"]}, "sprinter": "random"}
    run = rlweb.train(tiny(RELAY, top={"mapping": RELAY_RULES, "modules": frozen}))
    assert run["state"] == "finished", run["reason"]
    (episode, ours), (_, theirs) = (
        recorded(rlweb, c, explore=True) for c in (run["checkpoints"][-1], lender)
    )
    assert episode["video"] is None
    assert episode["note"] == "The environment draws no frames. No trained module plays in it."
    assert ours["rewards"]["pacer"] == [[t, t] for t in range(1, 21)]
    assert weights_in(rlweb, run["checkpoints"][-1]) == weights_in(rlweb, lender)
    assert len(ours["actions"]["pacer"]) == len(theirs["actions"]["pacer"]) == 20


def weights_in(rlweb, checkpoint, module="steady"):
    with zipfile.ZipFile(rlweb.data / checkpoint["path"]) as archive:
        state = pickle.loads(
            archive.read(f"learner_group/learner/rl_module/{module}/module_state.pkl")
        )
    return {name: each.tolist() for name, each in state.items()}


@pytest.mark.full
def test_the_tic_tac_toe_preset_builds_a_pool_that_survives_a_resume_and_beats_random(rlweb):
    spec = preset("ppo-tic-tac-toe", seed=0)
    first = rlweb.train(
        spec | {"stop": {"metric": {"name": "self_play/snapshots", "at_least": 2}}}, timeout=600
    )
    pk, saved = first["id"], first["checkpoints"][-1]
    assert weights_in(rlweb, saved, "main_v2") == weights_in(rlweb, saved, "main")
    assert rlweb.api("POST", f"runs/{pk}/resume", json={"stop": spec["stop"]}).ok
    run = rlweb.wait(pk, timeout=600)
    assert (run["state"], run["pool"][:2]) == ("finished", first["pool"])
    assert len(run["pool"]) >= 3
    assert weights_in(rlweb, run["checkpoints"][-1], "main_v2") == weights_in(
        rlweb, saved, "main_v2"
    )
    after = rlweb.episodes(
        pk, iteration_min=saved["iteration"] + 1, iteration_max=saved["iteration"] + 1
    )
    assert {p["module"] for e in after for p in e["agents"]} == {
        "main",
        "random",
        "main_v1",
        "main_v2",
    }
    # An illegal move pays -1 and 0.
    assert {each["return"] for each in rlweb.episodes(pk, limit=1000)} == {0}

    latest = run["checkpoints"][-1]["id"]
    played = rlweb.job(f"checkpoints/{latest}/evaluations", episodes=500, opponent="random")
    (matchup,) = played["distribution"]["matchups"]
    seats = [p["agent"] for e in played["episodes"] for p in e["agents"] if p["module"] == "main"]
    print(matchup, len(run["pool"]))
    assert 200 < seats.count("player_1") < 300
    assert (matchup["games"], matchup["wins"] >= 400) == (500, True)
    assert played["distribution"]["headline"] == matchup

    rival = rlweb.job(f"checkpoints/{latest}/evaluations", opponent="main_v1")["distribution"]
    headline = rival["headline"]
    assert (headline["opponent"], headline["games"], rival["copies"]) == ("main_v1", 2, 98)
