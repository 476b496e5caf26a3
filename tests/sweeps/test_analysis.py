"""Which settings mattered, score against cost, and the winner on fresh seeds."""

import math
import random

import pytest

from rlweb.accounts.services import first_administrator
from rlweb.runs.models import Run
from rlweb.sweeps import costs, importance, searching, selectors, services
from tests.builders import spec
from tests.sweeps.builders import launched, play, swept
from tests.sweeps.test_leaderboard import TO_450, detail
from trainer.spec.sweeping import Axis

pytestmark = pytest.mark.usefixtures("two_cpus")
GRID = {"gamma": {"grid_search": [0.9, 0.95, 0.99]}, "num_epochs": {"grid_search": [1, 2, 3, 4]}}


def searched(api, score, training=GRID, **top):
    """`score` gives a run's return from its settings, or None if it fails."""
    data = spec(training=training, debugging={"seed": 0}, top=top)
    sweep = services.launch(first_administrator(), data)[0]
    for run in selectors.runs_in(sweep):
        found = score(run.spec["config"]["training"])
        play(run, *(([], "failed") if found is None else ([found],)))
    return detail(api, sweep)["importance"]


def mattered(found):
    return [row["setting"] for row in found["settings"] if row["beyond_chance"]]


def test_the_setting_that_decides_the_score_is_the_one_that_mattered(api):
    noise = random.Random(0)
    training = {"lr": {"loguniform": [1e-6, 1e-1]}, "gamma": {"uniform": [0.8, 1]}}
    (found,) = searched(
        api,
        lambda own: noise.gauss(-abs(math.log10(own["lr"]) + 3), 0.1),
        training,
        sweep={"samples": 24},
    )
    assert (found["sentence"], mattered(found)) == ("lr mattered.", ["training.lr"])
    assert found["settings"][0]["share"] > 0.7
    assert sum(row["share"] for row in found["settings"]) == pytest.approx(1)


def test_a_setting_that_makes_runs_fail_mattered_though_the_rest_tie(api):
    (found,) = searched(api, lambda own: 500 if own["gamma"] == 0.99 else None)
    assert mattered(found) == ["training.gamma"]
    assert found["sentence"].endswith("12 configurations are too few to rule out any other.")


def test_the_order_of_a_grid_is_no_effect_where_all_scores_tie(api):
    (found,) = searched(api, lambda own: -200)
    assert found["sentence"] == "All configurations did alike, so no setting mattered."


def test_too_few_configurations_get_a_word_and_no_figure(api):
    pairs = {name: {"grid_search": axis["grid_search"][:2]} for name, axis in GRID.items()}
    (found,) = searched(api, lambda own: own["gamma"], pairs)
    assert found["settings"] == []
    assert found["sentence"].startswith("Too few configurations to tell: 4 judged")
    assert detail(api, swept([[1]], [[2]]))["importance"] == []


def test_noise_is_seldom_taken_for_an_effect():
    rng = random.Random(0)
    space = tuple((name, searching.distribution_of(Axis((), "uniform", [0, 1]))) for name in "ab")
    sweeps = [tuple((rng.random(), rng.random()) for _ in range(30)) for _ in range(12)]
    alarms = [any(s.is_beyond_chance for s in importance._shares(space, r, 9)) for r in sweeps]
    assert sum(alarms) <= 2


def test_a_cost_is_the_mean_over_the_runs_that_ended_well(api):
    sweep = swept([[1, 2], [1, 1, 1, 8], ([9] * 9, "failed")], [[5], ([7] * 9, None), [7]])
    second, first = (row["cost"] for row in detail(api, sweep)["leaderboard"])
    assert first == {"last_score": 5, "wall_time": 3, "env_steps": 300} | reserved(3)
    assert second == {"last_score": 6, "wall_time": 1, "env_steps": 100} | reserved(1)


def reserved(cpu_seconds):
    return {"cpu_seconds": cpu_seconds, "gpu_seconds": 0}


@pytest.mark.parametrize(("is_lower", "wanted"), [(False, "bd"), (True, "ac")])
def test_the_front_has_those_that_beat_all_cheaper_ones(is_lower, wanted):
    rows = {"a": (1, 4), "b": (1, 5), "c": (2, 3), "d": (3, 9), "e": (4, 9)}
    found = [costs.Cost(name, score, {"x": cost}) for name, (cost, score) in rows.items()]
    front = costs.front_of(found, "x", lower_is_better=is_lower)
    assert "".join(cost.configuration for cost in front) == wanted


def confirm(api, sweep, **body):
    return api.post(f"/api/v1/sweeps/{sweep.pk}/confirm", body, content_type="application/json")


def play_fresh(returns_by_rate):
    for number, run in enumerate(Run.objects.filter(state="queued").order_by("pk")):
        *first, last = returns_by_rate[run.spec["config"]["training"]["lr"]]
        play(run, [*first, last + number % 4])
    services.advance_all()


@pytest.mark.parametrize(
    ("winner", "runner_up", "state", "sentence"),
    [
        (60, 40, "confirmed", "Confirmed on fresh seeds: lr 0.3 is better than lr 0.1."),
        (40, 60, "overturned", "Overturned on fresh seeds: lr 0.1 is better than lr 0.3."),
        (50, 50, "unclear", "Not confirmed. These seeds cannot tell lr 0.3 from lr 0.1."),
    ],
)
def test_the_best_two_are_compared_on_fresh_seeds_alone(api, winner, runner_up, state, sentence):
    sweep = swept([[800]], [[1]], [[900]])
    (begun,) = confirm(api, sweep, seeds=4).json()["confirmation"]
    assert begun["state"] == "running"
    assert confirm(api, sweep).status_code == 409
    play_fresh({0.3: [winner], 0.1: [runner_up]})
    found = detail(api, sweep)
    (result,) = found["confirmation"]
    assert (found["state"], result["state"], result["sentence"]) == ("finished", state, sentence)
    assert [row["mean"] for row in result["finalists"]] == [winner + 1.5, runner_up + 1.5]
    seeds = Run.objects.filter(pk__in=result["finalists"][0]["runs"]).values_list("seed", flat=True)
    assert len(set(seeds) - {0}) == 4


def test_confirming_the_same_pair_again_adds_to_its_fresh_seeds(api):
    sweep = swept([[1, 451]], [[1, 1, 451]], stop=TO_450)
    for _ in range(2):
        confirm(api, sweep, seeds=2)
        play_fresh({0.1: [1, 1, 451], 0.2: [451]})
    (result,) = detail(api, sweep)["confirmation"]
    assert result["state"] == "overturned"
    assert [row["steps_to_goal"] for row in result["finalists"]] == [[300] * 4, [100] * 4]


def test_a_spec_can_ask_for_it_and_a_stop_calls_it_off(api):
    sweep, stopped = (launched(sweep={"confirm": 4}) for _ in range(2))
    services.stop(stopped, first_administrator())
    play_fresh({0.1: [1], 0.2: [9]})
    assert detail(api, sweep)["state"] == "running"
    play_fresh({0.1: [1], 0.2: [9]})
    found = detail(api, sweep)
    assert (found["state"], len(found["runs"])) == ("finished", 10)
    assert found["confirmation"][0]["state"] == "confirmed"
    assert (detail(api, stopped)["state"], detail(api, stopped)["confirmation"]) == ("stopped", [])


def test_a_sweep_with_no_winner_ends_with_nothing_to_confirm(api):
    sweep = swept([([], "failed")], [([], "failed")], sweep={"confirm": 4})
    assert (detail(api, sweep)["state"], detail(api, sweep)["confirmation"]) == ("finished", [])
    assert confirm(api, sweep).json()["detail"] == "No configuration has won against another."
