"""How failures, goals and unequal lengths count on the leaderboard, and for TPE and pruning."""

import math

import pytest

from rlweb.accounts.services import first_administrator
from rlweb.runs.models import Run
from rlweb.sweeps import selectors, services
from tests.builders import iteration, report, spec, start
from tests.sweeps.builders import launched, play, swept
from trainer.report import events
from trainer.spec.model import Spec

pytestmark = pytest.mark.usefixtures("two_cpus")
TO_450 = {"return": 450, "env_steps": 900}


def detail(api, sweep):
    return api.get(f"/api/v1/sweeps/{sweep.pk}").json()


def order(api, sweep):
    return [row["values"]["training.lr"] for row in detail(api, sweep)["leaderboard"]]


@pytest.mark.parametrize(
    "lost", [([], "failed"), ([500, 500], "failed"), [500, math.nan], [math.nan, math.nan]]
)
def test_a_configuration_with_half_of_its_seeds_failed_does_not_lead(api, lost):
    sweep = swept([[1, 500], [1, 510], lost, lost], [[1, 100 + n] for n in range(4)])
    assert order(api, sweep) == [0.2, 0.1]
    found = detail(api, sweep)
    assert [(row["failed"], row["within_noise"]) for row in found["leaderboard"]] == [
        (0, False),
        (2, True),
    ]
    assert found["rankings"][0]["best"] is None
    assert found["rankings"][0]["sentence"] == (
        "These seeds cannot tell lr 0.2 from lr 0.1. 2 of 4 seeds of lr 0.1 failed or ended in NaN."
    )


@pytest.mark.parametrize(
    "seed", [([1], "stopped"), ([1], None), ([], "stopped"), [1, math.nan, 500, math.nan]]
)
def test_a_seed_that_is_stopped_or_under_way_or_has_gaps_has_not_failed(api, seed):
    sweep = swept([[1, 1, 500], seed, seed], [[1, 1, 100]] * 3)
    first = detail(api, sweep)["leaderboard"][0]
    assert (first["values"], first["failed"], first["mean"]) == ({"training.lr": 0.1}, 0, 500)


def test_runs_that_stop_at_a_goal_are_ranked_by_the_steps_to_it(api):
    slow, fast, never = [1] * 7 + [455], [1, 451], [449] * 9
    sweep = swept([slow] * 4, [fast] * 4, [never] * 4, stop=TO_450)
    assert order(api, sweep) == [0.2, 0.1, 0.3]
    found = detail(api, sweep)
    assert [row["steps_to_goal"] for row in found["leaderboard"]] == [[200] * 4, [800] * 4, []]
    (ranking,) = found["rankings"]
    assert ranking["ranked_by"] == (
        "Ranked by pairs of seeds won, each by env steps to a mean return of 450; fewer is better."
    )
    assert (ranking["best"], ranking["sentence"]) == (1, "lr 0.2 is better than 2 others.")


def test_a_lucky_first_episode_does_not_reach_the_goal(api):
    sweep = launched(stop=TO_450)
    lucky, steady = selectors.runs_in(sweep)
    short = iteration(1, return_mean=500).model_copy(update={"filling": {"return_mean": (1, 100)}})
    rest = (iteration(n, return_mean=value) for n, value in enumerate([9, 9, 460], 2))
    report(start(lucky), short, *rest, events.Ended(state="finished"))
    play(steady, [9, 451])
    assert [row["steps_to_goal"] for row in detail(api, sweep)["leaderboard"]] == [[200], [400]]


def test_a_configuration_is_not_judged_by_its_fastest_seed_while_the_rest_lag(api):
    lagging = ([1] * 6, None)
    sweep = swept([[451], lagging, lagging], [[1, 1, 451]] * 3, stop=TO_450)
    assert order(api, sweep) == [0.2, 0.1]


@pytest.mark.parametrize(
    ("metric", "condition", "options", "wanted"),
    [
        ("info_mean/success", {"at_least": 5}, {}, [0.2, 0.1]),
        ("length_mean", {"at_most": 5}, {"metric": "length_mean", "better": "lower"}, [0.2, 0.1]),
        ("length_mean", {"at_most": 5}, {"metric": "length_mean"}, [0.1, 0.2]),
    ],
)
def test_a_goal_may_be_on_any_metric_that_ranks(api, metric, condition, options, wanted):
    sweep = launched(stop={"metric": {"name": metric, **condition}}, sweep=options)
    values = ([1, 1, 9], [1, 5]) if "at_least" in condition else ([9, 9, 1], [9, 5])
    for run, returns in zip(selectors.runs_in(sweep), values, strict=True):
        play(run, returns, metric=metric)
    assert order(api, sweep) == wanted


def test_a_count_of_episodes_is_a_budget_and_no_goal(api):
    stop = {"metric": {"name": "env_runners/num_episodes_lifetime", "at_least": 5}}
    (ranking,) = detail(api, swept([[1, 2]], [[1, 3]], stop=stop))["rankings"]
    assert ranking["ranked_by"] == "Ranked by return_mean at 200 env steps; higher is better."


def test_runs_of_unequal_length_are_scored_at_a_common_step(api):
    sweep = swept([[1, 2, 3, 400]], [[5, 50]], [([900], None)])
    found = [(row["mean"], row["provisional"]) for row in detail(api, sweep)["leaderboard"]]
    assert found == [(50, False), (2, False), (900, True)]


def tuned(outcome_of, samples=24):
    """Returns the log of each rate that TPE drew, in order."""
    top = {"sweep": {"search": "tpe", "samples": samples, "max_concurrent": 1}, "stop": TO_450}
    training = {"lr": {"loguniform": [1e-8, 1]}}
    services.launch(first_administrator(), spec(training=training, debugging={"seed": 0}, top=top))
    drawn = []
    while run := Run.objects.filter(state="queued").first():
        drawn.append(math.log10(Spec(run.spec).get("training.lr")))
        play(run, *outcome_of(drawn[-1]))
        services.advance_all()
    return drawn


def test_tpe_follows_the_steps_to_the_goal_and_not_the_overshoot():
    drawn = tuned(lambda log: ([1] * int(-log) + [450 - log], "finished"))
    assert sum(drawn[-10:]) / 10 > -2.5


def test_tpe_learns_where_runs_fail():
    drawn = tuned(lambda log: ([], "failed") if log > -5 else ([400 + log] * 9, "finished"))
    assert sum(log > -4 for log in drawn[-10:]) <= 2


def pruned(*configurations, **stop):
    sweep = swept(*configurations, stop={"env_steps": 900, **stop}, sweep={"early_stopping": True})
    return list(sweep.configurations.values_list("is_pruned", flat=True))


def test_early_stopping_counts_failed_seeds():
    lost = ([], "failed")
    assert pruned([([100], None)] * 3, [([400], None), lost, lost]) == [False, True]


def test_early_stopping_goes_by_the_steps_to_the_goal():
    first = [[1, 1, 490], [1, 1, 490], ([1, 1, 1], None)]
    second = [[1, 451], [1, 451], ([1, 1, 1], None)]
    assert pruned(first, second, **{"return": 450}) == [False, False]


def test_a_stopped_sweep_that_is_given_more_seeds_is_running_and_can_be_stopped(api):
    sweep = swept([[1]], [([2], None)])
    route = f"/api/v1/sweeps/{sweep.pk}"

    def post(action, **body):
        return api.post(f"{route}/{action}", body, content_type="application/json").json()["state"]

    assert post("stop") == "stopping"
    assert post("seeds", seeds=2) == "running"
    assert post("stop") == "stopping"
    report(Run.objects.get(state="stopping"), events.Ended(state="stopped"))
    services.advance_all()
    assert detail(api, sweep)["state"] == "stopped"
