import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.runs.models import Run
from rlweb.sweeps import services
from rlweb.sweeps.models import Sweep
from tests.builders import iteration, report, spec, start
from trainer.report import events
from trainer.spec import sweeping
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError

pytestmark = pytest.mark.usefixtures("two_cpus")
RATES = {"lr": {"grid_search": [0.1, 0.001]}}
ENVS = {"env": {"grid_search": ["CartPole-v1", "Acrobot-v1"]}}
BUDGETS = {"env_steps": {"grid_search": [500, 900]}}


def post(api, route, data=None):
    return api.post(f"/api/v1/{route}", data or {}, content_type="application/json").json()


def play_out(score, iterations=9):
    """Each run in turn reports until it ends or is told to stop. A score of None fails it."""
    while run := Run.objects.filter(state="queued").order_by("pk").first():
        value, run = score(Spec(run.spec)), start(run)
        for number in range(1, iterations + 1):
            if run.state == "running" and value is not None:
                report(run, iteration(number, return_mean=value, length_mean=-value))
                services.advance_all()
                run.refresh_from_db()
        ending = "failed" if value is None else "stopped" if run.state == "stopping" else "finished"
        report(run, events.Ended(state=ending))
        services.advance_all()


def test_a_grid_variants_and_seeds_multiply(api, signed_in):
    variants = {
        "plain": None,
        "far": {"training": {"gamma": 0.999}, "observations.normalize": True},
    }
    data = spec(training=RATES, debugging={"seed": 5}, top={"seeds": 2, "variants": variants})
    assert post(api, "plan", data)["runs"] == 8
    assert "sweeps" in post(api, "runs", data)["errors"]["sweep"][0]
    runs = [Run.objects.get(pk=pk) for pk in post(api, "sweeps", data)["runs"]]
    paths = ("training.gamma", "observations.normalize", "training.lr")
    assert [(*map(Spec(run.spec).get, paths), run.seed) for run in runs] == [
        (*variant, rate, seed)
        for variant in ((None, None), (0.999, True))
        for rate in (0.1, 0.001)
        for seed in (5, 100_008)
    ]
    assert runs[-1].name == "PPO on CartPole-v1: far, lr 0.001, seed 2"
    groups = signed_in.get("/compare?q=variant%3Dfar&group=*").context["groups"]
    assert groups == ["lr 0.1", "lr 0.001"]
    assert signed_in.get("/compare?group=*").context["groups"][-1] == "variant far, lr 0.001"


def test_a_stop_condition_can_be_a_list(api):
    runs = Run.objects.filter(pk__in=post(api, "sweeps", spec(top={"stop": BUDGETS}))["runs"])
    assert sorted(run.spec["stop"]["env_steps"] for run in runs) == [500, 900]


@pytest.mark.parametrize("search", ["random", "tpe"])
def test_no_configuration_is_drawn_twice(api, search):
    choices = {"lr": {"choice": [0.1, 0.2]}, "num_epochs": {"randint": [1, 4]}}
    sweep = post(api, "sweeps", spec(training=choices, top={"sweep": {"search": search}}))
    play_out(lambda made: made.get("training.lr"), 1)
    board = api.get(f"/api/v1/sweeps/{sweep['id']}").json()["leaderboard"]
    drawn = sorted(tuple(each["values"].values()) for each in board)
    assert drawn == [(rate, epochs) for rate in (0.1, 0.2) for epochs in (1, 2, 3)]


def test_one_unlucky_seed_does_not_stop_a_configuration(api):
    top = {"seeds": 3, "sweep": {"early_stopping": True}, "stop": {"env_steps": 900}}
    rates = {"lr": {"grid_search": [0.1, 0.2, 0.3]}}
    sweep = post(api, "sweeps", spec(training=rates, top=top))
    scores = iter([100, 100, 100, 90, 400, 400, 5, 5])
    play_out(lambda made: next(scores))
    board = api.get(f"/api/v1/sweeps/{sweep['id']}").json()["leaderboard"]
    found = [(each["values"]["training.lr"], each["stopped_early"]) for each in board]
    assert found == [(0.2, False), (0.1, False), (0.3, True)]


def test_fresh_seeds_and_nan_do_not_upset_the_ranking_of_each_environment(api, signed_in):
    route = f"sweeps/{post(api, 'sweeps', spec(environment=ENVS, training=RATES))['id']}"
    for run, returns in zip(
        Run.objects.order_by("pk"), ([9, math.nan], [0, 5], [0, -9], [0, -5]), strict=True
    ):
        results = (iteration(n, return_mean=each) for n, each in enumerate(returns, 1))
        report(start(run), *results, events.Ended(state="finished"))
    post(api, f"{route}/seeds", {"seeds": 1})
    for run in Run.objects.filter(state="queued"):
        report(start(run), iteration(1, return_mean=-100))
    board = api.get(f"/api/v1/{route}").json()["leaderboard"]
    assert [
        (each["rank"], each["mean"], len(each["runs"]), each["diverged"]) for each in board
    ] == [
        (1, -5, 2, False),
        (2, -9, 1, False),
        (1, 5, 2, False),
        (None, None, 1, True),
    ]
    verdict = signed_in.get(f"/compare?{signed_in.get(f'/{route}').context['comparison']}")
    assert verdict.context["pair"] == ["lr 0.001", "lr 0.1"]


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (
            spec(training={"lr": {"grid_search": [0.1, -1]}}),
            "training.lr",
            "With lr -1: Expected a number",
        ),
        (spec(training={"lr": {"loguniform": [0, 1]}}), "training.lr", "above 0"),
        (spec(env_runners={"num_env_runners": {"grid_search": [0, 9]}}), "bundles", "never fit"),
        (spec(training=RATES, top={"seeds": 501}), "sweep", "1,002 runs"),
        (
            spec(training=RATES, top={"variants": {"a": {"training.lr": 1}}}),
            "variants",
            "also swept",
        ),
        (
            spec(training=RATES, top={"sweep": {"early_stopping": True}}),
            "sweep.early_stopping",
            "budget",
        ),
        (spec(training=RATES, top={"sweep": {"metric": "retrun"}}), "sweep.metric", "logs retrun"),
        (spec(top={"seeds": 0}), "seeds", "from 1"),
        (spec(training={"lr": {"grid_search": [0.1, 0.1]}}), "training.lr", "listed twice"),
        (spec(environment=ENVS, top={"sweep": {"search": "tpe"}}), "sweep.search", "unlike"),
        (
            spec(top={"stop": BUDGETS, "sweep": {"early_stopping": True}}),
            "sweep.early_stopping",
            "one budget",
        ),
    ],
)
def test_a_sweep_that_cannot_work_launches_nothing(api, data, path, words):
    assert words in post(api, "sweeps", data)["errors"][path][0]
    assert (Sweep.objects.count(), Run.objects.count()) == (0, 0)


def test_a_failed_run_does_not_end_it_and_the_best_gets_more_seeds(api, signed_in):
    options = {"max_concurrent": 1, "metric": "length_mean", "better": "lower"}
    rates = {"lr": {"grid_search": [0.5, 0.1, 0.2]}}
    sweep = post(api, "sweeps", spec(training=rates, top={"seeds": 2, "sweep": options}))
    assert len(sweep["runs"]) == 1
    play_out(lambda made: {0.1: 1, 0.2: 7}.get(made.get("training.lr")), 1)
    found = post(api, f"sweeps/{sweep['id']}/seeds", {"seeds": 1})
    board = [(e["values"]["training.lr"], e["mean"], len(e["runs"])) for e in found["leaderboard"]]
    assert (board, found["state"]) == ([(0.2, -7, 3), (0.1, -1, 2), (0.5, None, 2)], "running")
    assert len(signed_in.get(f"/compare?q=sweep%3D{sweep['id']}").context["rows"]) == 7
    for page in ("/sweeps", f"/sweeps/{sweep['id']}", f"/runs/new/edit?sweep={sweep['id']}"):
        assert "PPO" in signed_in.get(page).text


def test_stopping_it_stops_its_runs_and_launches_no_more(api):
    sweep = post(api, "sweeps", spec(top={"seeds": 5, "sweep": {"max_concurrent": 2}}))
    assert post(api, f"sweeps/{sweep['id']}/stop")["state"] == "stopped"
    services.advance_all()
    assert list(Run.objects.values_list("state", flat=True)) == ["stopped"] * 2


def test_tpe_closes_in_and_early_stopping_saves_steps(api):
    options = {"search": "tpe", "samples": 24, "early_stopping": True, "max_concurrent": 1}
    top = {"sweep": options, "stop": {"env_steps": 900}}
    post(
        api,
        "sweeps",
        spec(training={"lr": {"loguniform": [1e-9, 1]}}, debugging={"seed": 0}, top=top),
    )
    play_out(lambda made: -abs(math.log10(made.get("training.lr")) + 3))
    runs = list(Run.objects.order_by("pk"))
    misses = [-run.return_mean for run in runs]
    assert (len(runs), Sweep.objects.get().state) == (24, "finished")
    assert sum(misses[-8:]) < sum(misses[:8])
    assert sum(run.env_steps for run in runs) < 0.7 * 24 * 900
    assert runs[misses.index(min(misses))].env_steps == 900


def test_the_editor_shows_the_size_and_launches_it(signed_in):
    typed = {
        "algorithm": "PPO",
        "environment.env": "CartPole-v1",
        "env_runners.num_env_runners": "0",
    }
    typed |= {"training.lr": "{grid_search: [1e-3, 1e-2]}", "other:seeds": "3"}
    assert "A sweep of 6 runs" in signed_in.post("/runs/new/plan", typed).text
    reply = signed_in.post("/runs/new/edit", typed | {"launch": ""})
    assert (reply.url, Run.objects.count()) == (Sweep.objects.get().get_absolute_url(), 6)


WORDS = st.sampled_from(
    [*sweeping.KEYS, *sweeping.LISTS, *sweeping.RANGES, "config", "training", "search"]
)
ANY = st.recursive(
    st.none() | st.integers(-1, 3) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=8,
)


@given(st.dictionaries(WORDS, ANY, max_size=3))
def test_any_sweep_is_refused_or_makes_specs(data):
    try:
        sweep = sweeping.read(data)
    except SpecError:
        return
    assert 1 <= sweep.runs <= sweeping.MAX_RUNS
    assert all(isinstance(sweep.spec_for(each), dict) for each in sweep.to_try())


def test_a_sweep_is_kept_as_a_preset_and_deleted_with_its_runs(api, admin):
    data = spec(training=RATES, top={"seeds": 2})
    assert post(api, "presets", data)["spec"]["config"]["training"] == RATES
    route = f"/api/v1/sweeps/{post(api, 'sweeps', data)['id']}"
    assert api.delete(route).status_code == 409
    play_out(lambda spec: 1.0, iterations=1)
    assert api.delete(route).status_code == 204
    assert (Sweep.objects.count(), Run.objects.count()) == (0, 0)
