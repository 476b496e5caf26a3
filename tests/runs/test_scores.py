"""From episodes, through a job's `Results`, to what a run shows and which checkpoints it keeps."""

import itertools
import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from rlweb.accounts.services import first_administrator
from rlweb.alerts import webhooks
from rlweb.alerts.models import Delivery, Webhook
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.services import actions
from tests.builders import checkpoint, iteration, report, spec, start, trained_run
from tests.markup import condensed
from trainer.algorithms import ALGORITHMS
from trainer.job.results import EPISODES_KEY, Finished, Part, Results
from trainer.report import events
from trainer.spec.model import Spec

pytestmark = pytest.mark.usefixtures("two_cpus")

WINDOW = 10
RPS = "pettingzoo:classic/rps-v2"
RIVALS = [{"agents": "player_0", "module": "main"}, {"agents": "*", "module": "rival"}]
AGAINST_RANDOM = {"mapping": RIVALS, "modules": {"rival": "random"}}


def alone(*returns):
    return [[Part("default_agent", "default_policy", paid, 1)] for paid in returns]


def games(wins, rival="rival"):
    outcomes = [1] * wins + [-1] * (WINDOW - wins)
    return [[Part("player_0", "main", o, 1), Part("player_1", rival, -o, 1)] for o in outcomes]


def play(run, iterations):
    """Reports each list of episodes as an iteration with a checkpoint."""
    results = Results(WINDOW, None, ALGORITHMS["PPO"], spec=Spec(run.spec))
    for number, episodes in enumerate(iterations, start=1):
        finished = [Finished("", at, 1, False, parts) for at, parts in enumerate(episodes)]
        result = {"training_iteration": number, "env_runners": {EPISODES_KEY: finished}}
        happened = results.events(result | {"num_env_steps_sampled_lifetime": 100 * number})
        score = happened[-1].metrics.get(Spec(run.spec).checkpoints.best_metric)
        report(run, *happened, *checkpoint(score=score))
    return run


def played(iterations, env="CartPole-v1", keep_best=1, **top):
    top["checkpoints"] = {"keep_best": keep_best} | top.get("checkpoints", {})
    return play(
        start(actions.launch(first_administrator(), spec("PPO", env, top=top))[0]), iterations
    )


def kept(run):
    return sorted(checkpoints_of_run(run).values_list("iteration", flat=True))


def test_one_lucky_episode_is_neither_the_best_return_nor_the_best_checkpoint():
    run = played([alone(500), alone(*[1] * 10), alone(*[7] * 10), alone(*[2] * 10)])
    assert (run.best_return, kept(run)) == (7, [3, 4])


def test_a_metric_of_ones_choice_waits_for_its_own_window():
    def scored(*scores):
        return [[Part("default_agent", "default_policy", 0, 1, info={"x": x})] for x in scores]

    iterations = [alone(*[0] * 10) + scored(9), scored(*[2] * 10), scored(*[1] * 10)]
    assert kept(played(iterations, checkpoints={"best_metric": "info_mean/x"})) == [2, 3]


def test_the_page_and_the_api_say_how_full_the_window_is(signed_in, api):
    run = played([alone(500), alone(1, 3)], stop={"return": 100})
    page = signed_in.get(run.get_absolute_url()).text
    assert "over 3 of 10 episodes" in page
    assert "The stop on return_mean waits for a full window" in page
    found = api.get(f"/api/v1/runs/{run.pk}").json()
    assert (found["window"], found["best_return"]) == ({"episodes": 3, "size": 10}, None)
    full = played([alone(500), alone(*[1] * 9)])
    assert api.get(f"/api/v1/runs/{full.pk}").json()["window"] is None
    assert 'id="window"' not in signed_in.get(full.get_absolute_url()).text


def test_until_a_window_is_full_as_many_checkpoints_are_kept_as_were_asked_for():
    assert len(kept(played([alone(number) for number in range(8)], keep_best=2))) == 3


def test_a_lucky_episode_finishes_no_retry_and_refuses_no_resume(api):
    run = report(
        played([alone(500)], stop={"return": 100}), events.Ended(state="failed", may_retry=True)
    )
    assert run.state == "queued"
    report(start(run), events.Ended(state="stopped"))
    resumed = api.post(f"/api/v1/runs/{run.pk}/resume", {}, "application/json")
    assert resumed.json()["state"] == "queued"


def test_a_zero_sum_game_keeps_the_checkpoint_with_the_best_win_rate():
    run = played([games(wins) for wins in (2, 9, 4, 3)], RPS, **AGAINST_RANDOM)
    assert (kept(run), run.win_rate, run.best_win_rate) == ([2, 4], 0.3, 0.9)
    assert run.sparkline == [0.2, 0.9, 0.4, 0.3]


def test_a_metric_that_was_asked_for_ranks_a_zero_sum_game_too():
    chosen = {"checkpoints": {"best_metric": "module_return_mean/rival"}}
    assert kept(played(map(games, (2, 9, 4)), RPS, **AGAINST_RANDOM, **chosen)) == [1, 3]


def test_the_win_rate_heads_a_zero_sum_run_everywhere(signed_in, api):
    run = played([games(9), games(4)], RPS, **AGAINST_RANDOM)
    worse = played([games(1)], RPS, **AGAINST_RANDOM)
    page = signed_in.get(run.get_absolute_url()).text
    assert "<dt>Win rate against rival</dt>" in page
    checkpoints = signed_in.get(f"/runs/{run.pk}/checkpoints").text
    assert '<th class="number">Win rate against rival</th>' in checkpoints
    assert ('id="win-rate">40%' in page, "Mean return" in page) == (True, False)
    listed = signed_in.get("/", {"sort": "-best_return"})
    assert "90% won" in condensed(listed.text)
    assert list(listed.context["page"]) == [run.pk, worse.pk]
    assert "win rate against rival 90%" in condensed(signed_in.get(f"/runs/{run.pk}/resume").text)
    compared = signed_in.get("/compare", {"run": [run.pk, worse.pk]})
    assert compared.context["metrics"] == ["matchups/win_rate"]
    found = api.get(f"/api/v1/runs/{run.pk}").json()
    assert [each["win_rate"] for each in (found, *found["checkpoints"])] == [0.4, 0.9, 0.4]
    Webhook.objects.create(url="http://127.0.0.1/never-called")
    webhooks.tell(run, "finished", "the end", "Reached it.")
    told = json.loads(Delivery.objects.get().body)
    assert (told["run"]["zero_sum"], told["run"]["win_rate"]) == (True, 0.4)
    assert "Win rate against rival: 40%" in told["text"]


@pytest.mark.parametrize("rival", ["rival", "main"])
def test_with_no_fixed_opponent_checkpoints_from_all_of_the_run_are_kept(rival, signed_in):
    rules = [RIVALS[0], {"agents": "*", "module": rival}]
    run = played([games(5, rival)] * 40, RPS, mapping=rules)
    gaps = [after - before for before, after in itertools.pairwise([0, *kept(run)])]
    assert (len(gaps), max(gaps) <= 8) == (11, True)
    assert not any(standing.rank for standing in standings_of(run))
    assert 'id="no-opponent"' in signed_in.get(run.get_absolute_url()).text


def test_a_frozen_partner_does_not_make_a_game_zero_sum():
    def shared(paid):
        return [[Part("player_0", "main", paid, 1), Part("player_1", "rival", paid, 1)]] * WINDOW

    run = played(map(shared, (0, 5, 2)), RPS, mapping=RIVALS, modules={"rival": "frozen"})
    assert (run.is_zero_sum, kept(run)) == (False, [2, 3])


def queries_of(action):
    with CaptureQueriesContext(connection) as queries:
        action()
    return len(queries)


@pytest.mark.parametrize("top", [{}, {"best_metric": "length_mean"}])
def test_saving_and_listing_checkpoints_take_no_query_for_each(top, signed_in, api):
    def counts(number):
        run = trained_run(
            range(number), spec(top={"checkpoints": {"keep_best": 99} | top}), ended=None
        )
        run.jobs.get().checkpoints.update(is_pinned=True)
        page, route = run.get_absolute_url(), f"/api/v1/runs/{run.pk}"
        actions = {
            "save": lambda: report(run, iteration(number + 1), *checkpoint(score=1)),
            "page": lambda: signed_in.get(page),
            "status": lambda: signed_in.get(f"{page}/status"),
            "resume": lambda: signed_in.get(f"{page}/resume"),
            "checkpoint": lambda: signed_in.get(latest_checkpoint_of(run).get_absolute_url()),
            "replays": lambda: signed_in.get(f"{page}/replays"),
            "editor": lambda: signed_in.get("/runs/new/edit", {"run": run.pk}),
            "run": lambda: api.get(route),
            "runs": lambda: api.get("/api/v1/runs"),
            "checkpoints": lambda: api.get(f"{route}/checkpoints"),
        }
        for name in actions.keys() - {"save"}:
            assert actions[name]().status_code == 200, name
        return {name: queries_of(action) for name, action in actions.items()}

    assert counts(3) == counts(15)
