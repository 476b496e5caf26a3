"""Failures, goals and archived runs, in the verdict and the bands."""

import math

import pytest

from rlweb.accounts.services import first_administrator
from rlweb.runs.models import Run
from rlweb.runs.services import labels
from rlweb.sweeps import selectors, services
from tests.builders import spec
from tests.sweeps.builders import play, swept

pytestmark = pytest.mark.usefixtures("two_cpus")
TO_450 = {"return": 450, "env_steps": 900}


def verdict(api, more=""):
    return api.get(f"/api/v1/verdict?group=lr{more}").json()


def test_six_crashed_seeds_of_ten_count_against_their_group(api):
    lost = [([], "failed"), ([5], "failed"), [5, math.nan]] * 2
    swept([[5, 500 + n] for n in range(4)] + lost, [[5, 100 + n] for n in range(10)])
    found = verdict(api)
    assert found["sentence"] == (
        "At 200 env steps, these seeds show no clear difference between lr 0.1 and lr 0.2. "
        "6 of 10 seeds of lr 0.1 failed or ended in NaN."
    )
    assert (found["seeds"], found["failed"], found["left_out"]) == ([10, 10], [6, 0], 0)
    assert found["improvement"]["value"] == 0.4
    assert found["iqms"][0]["value"] == pytest.approx((4 * 5 + 500 + 501) / 6)
    band = api.get("/api/v1/bands?group=lr").json()["bands"][0]
    assert (band["failed"], band["seeds"][-1]) == (6, 10)
    assert band["centre"][-1] == pytest.approx((6 * 5 + 2006) / 10)


def test_a_group_whose_seeds_all_failed_at_the_start_is_worse(api):
    swept([([], "failed")] * 4, [[n] for n in range(4)])
    assert verdict(api)["better"] == "lr 0.2"
    assert verdict(api, "&better=lower")["better"] == "lr 0.2"


def test_early_failures_do_not_stand_for_seeds_that_have_yet_to_report(api):
    swept([([], "failed")] * 4 + [([], None)] * 2, [[n] for n in range(6)])
    assert verdict(api)["better"] is None
    assert "4 of 6 seeds of lr 0.1 failed" in verdict(api)["sentence"]


def test_at_a_given_step_a_later_crash_has_not_happened_yet(api):
    swept([([9 + n, 9], "failed") for n in range(4)], [[n, n] for n in range(4)])
    assert (verdict(api)["better"], verdict(api, "&at=100")["better"]) == ("lr 0.2", "lr 0.1")


def test_the_verdict_goes_by_the_steps_to_a_goal(api):
    early_lead = [[300] * (5 + n) + [490] for n in range(4)]
    swept(early_lead, [[1, 451], [1, 1, 451], [1, 1, 451], [1, 1, 1, 451]], stop=TO_450)
    found = verdict(api)
    assert found["sentence"].startswith(
        "By env steps to a mean return of 450, lr 0.2 is better than lr 0.1"
    )
    assert [iqm["value"] for iqm in found["iqms"]] == [750, 300]
    assert verdict(api, "&at=100")["better"] == "lr 0.1"
    band = api.get("/api/v1/bands?group=lr").json()["bands"][1]
    assert (band["centre"][-1], band["seeds"][-1]) == (451, 4)


def test_a_group_with_a_shorter_budget_is_not_called_slower_to_the_goal(api):
    swept([[1, 2 + n] for n in range(4)], [[9] * (5 + n) + [451] for n in range(4)], stop=TO_450)
    assert (verdict(api)["better"], verdict(api)["budgets"]) == (None, {"CartPole-v1": 200})


def test_seeds_that_are_still_short_of_the_goal_are_not_left_out(api):
    swept([[451]] * 4 + [([1] * 5, None)] * 6, [[1, 1, 451]] * 10, stop=TO_450)
    found = verdict(api)
    assert (found["seeds"], found["failed"], found["better"]) == ([10, 10], [0, 0], None)


def test_archived_runs_are_counted_where_they_are_left_out(api):
    swept([[1], [2]], [[3], [4]])
    labels.archive(list(Run.objects.order_by("pk")[:1]), archived=True)
    for more, seeds, left_out in (("", [1, 2], 1), ("&with_archived=true", [2, 2], 0)):
        assert (verdict(api, more)["seeds"], verdict(api, more)["archived_left_out"]) == (
            seeds,
            left_out,
        )
        assert api.get(f"/api/v1/bands?group=lr{more}").json()["archived_left_out"] == left_out
        export = api.get(f"/api/v1/metrics?format=csv{more}")
        assert export["Archived-Left-Out"] == str(left_out)


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("environment.env_config", [{}, {"sutton_barto_reward": True}]),
        ("rl_module.model_config", [{"fcnet_hiddens": [8]}, {"fcnet_activation": "relu"}]),
        ("training.lr", [[[0, 0.1], [100, 0.01]], 0.1]),
        ("training.lr", [0.100001, 0.100002]),
    ],
)
def test_a_sweep_over_any_kind_of_value_has_curves_and_a_verdict(signed_in, path, values):
    section, name = path.split(".")
    data = spec(**{section: {name: {"grid_search": values}}})
    sweep, _ = services.launch(first_administrator(), data)
    for run in selectors.runs_in(sweep):
        play(run, [run.pk])
    link = signed_in.get(sweep.get_absolute_url()).context["comparison"]
    for query in (link, f"group={path}"):
        page = signed_in.get(f"/compare?{query}")
        assert (page.status_code, page.context["verdict"]["seeds"]) == (200, (1, 1))


@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("bands?at=5", "at"),
        ("verdict?smooth=0.5", "smooth"),
        ("verdict?metric=a&metric=b", "metric"),
        ("metrics?run=1&q=lr", "q"),
    ],
)
def test_a_parameter_that_would_have_no_effect_is_refused(api, route, name):
    assert list(api.get(f"/api/v1/{route}").json()["errors"]) == [name]


def late_bloomers(seeds):
    return [[1] * 12 + [400 + n] * 8 for n in range(seeds)]


def early_leaders(seeds):
    return [[200 + n] * 20 for n in range(seeds)]


@pytest.mark.parametrize("ending", ["stopped", None])
def test_one_straggler_does_not_pull_the_verdict_back(api, ending):
    swept([*late_bloomers(5), ([1] * 11, ending)], early_leaders(6))
    found = verdict(api)
    assert (found["better"], found["budgets"]) == ("lr 0.1", {"CartPole-v1": 2000})
    assert found["left_out"] == 1


def test_one_imported_trial_that_was_killed_does_not_either(api):
    swept([*late_bloomers(5), [1] * 3], early_leaders(6))
    Run.objects.update(origin="imported")
    assert (verdict(api)["better"], verdict(api)["left_out"]) == ("lr 0.1", 1)


def test_a_seed_between_its_first_two_evaluations_has_not_failed(api):
    waiting = [([math.nan] * 4 + [400 + n, math.nan], None) for n in range(4)]
    swept(waiting, [([math.nan] * 4 + [10 + n], None) for n in range(4)])
    assert (verdict(api)["better"], verdict(api)["failed"]) == ("lr 0.1", [0, 0])


def test_steps_to_a_goal_that_some_seeds_missed_are_shown_as_a_lower_bound(signed_in):
    swept([[451]] * 3 + [([1], "failed")] * 3, [[1, 451]] * 6, stop=TO_450)
    page = signed_in.get("/compare?group=lr").text
    assert 'at least 150 <span class="muted">3 of 6 missed the goal' in page
