"""Counts of episodes and of games are exact, and so are those that an older release stored."""

import json
import random

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from rlweb.episodes import counting, search
from rlweb.episodes.models import Game, Total
from rlweb.episodes.search import Search
from tests.builders import DUEL, duel, episode, iteration, report, spec, trained_run
from tests.episodes.test_matchups import played
from tests.episodes.test_search import passes, random_query, run  # noqa: F401
from tests.policies.test_games import evaluated
from trainer.report import events

X_WINS = episode(agents=[("a", "x", 3), ("b", "y", 1), ("c", "y", 0), ("d", "y", 0)])
X_IS_THIRD = episode(agents=[("a", "y", 3), ("b", "y", 2), ("c", "x", 1), ("d", "y", 0)])


@pytest.mark.parametrize("few", [3000, 0])
def test_every_search_is_counted_exactly(run, monkeypatch, few):  # noqa: F811
    monkeypatch.setattr(search, "FEW", few)
    every = list(run.episodes.select_related("job").prefetch_related("agents", "infos"))
    rng = random.Random(few)
    from_totals = [{}, {"module": "z"}, {"module": "x", "opponent": "x", "superseded": True}]
    for query in [*from_totals, *(random_query(rng) for _ in range(40))]:
        wanted, at_once = (
            sum(passes(e, query) for e in every),
            counting.count_if_cheap(Search(run, query)),
        )
        assert counting.count_by_scanning(run, query)[0] == wanted, query
        assert at_once == wanted or (at_once is None and query not in from_totals), query


def test_a_count_goes_on_from_its_cursor_unless_the_filters_or_the_jobs_change(db):
    run, query = played([duel("x", "y", 1)] * 3), {"agent": "a"}  # noqa: F811
    _, cursor = counting.count_by_scanning(run, query)
    report(run, events.Episodes(iteration=2, episodes=[duel("y", "x", 1)] * 2), iteration(2))
    count, cursor = counting.count_by_scanning(run, query, cursor)
    assert count == 5
    assert counting.count_by_scanning(run, query, cursor.replace("-5-", "-70-"))[0] == 70
    assert counting.count_by_scanning(run, query | {"module": "y"}, cursor)[0] == 2
    run.jobs.update(superseded_after=1)
    assert counting.count_by_scanning(run, query, cursor)[0] == 3


def test_an_episode_of_four_teams_is_one_episode_of_several_games(api, signed_in):
    run = played([X_WINS, X_IS_THIRD])  # noqa: F811
    cell = api.get(f"/api/v1/runs/{run.pk}/matchups").json()["matchups"][0]
    assert (cell["games"], cell["episodes"], cell["wins"], cell["losses"]) == (6, 2, 4, 2)
    page = signed_in.get(run.episodes.get(number=1).get_absolute_url())
    assert page.context["games"] == [(("x", "y", 1), 3), (("y", "y", 1), 2), (("y", "y", 0), 1)]


@pytest.mark.usefixtures("two_cpus", "signed_in")
def test_an_evaluation_of_a_module_against_itself_names_the_first_player(api):
    alone = {"mapping": [{"agents": "*", "module": "main"}]}
    alone["matchups"] = {"teams": {"one": "player_1", "two": "player_2"}}
    trained = trained_run([0], spec(env="pettingzoo:classic/tictactoe-v3", top=alone))
    first_wins = episode(agents=[("player_1", "main", 1), ("player_2", "main", -1)])
    _, figures = evaluated(api, trained, [{"episode": first_wins, "game": ""}] * 4)
    assert next(iter(figures.items())) == ("First player’s win rate, main against itself", "100%")  # noqa: RUF001


def as_released(tally):
    """Returns a tally as rlweb 0.1.0 stored it."""
    games = [[module, opponent, sums[:3]] for module, opponent, sums in tally["games"]]
    return [tally["episodes"], tally["ranges"], tally["seats"], tally["modules"], games]


@pytest.mark.django_db(transaction=True)
def test_totals_of_the_first_release_become_those_that_ingest_now_makes():
    def stored():
        totals = Total.objects.values_list("job", "span", "start", "evaluation", "tally")
        games = Game.objects.values_list("episode", "module", "opponent", "outcome")
        return sorted(json.dumps(row, sort_keys=True) for row in [*totals, *games])

    scored = episode(agents=[("a", "x", 1), ("b", "y", 0), ("c", "y", 2)], info={"goals": 1})
    played([duel("x", "y", 1), duel("y", "x", 0)], [duel("x", "x", -1)])
    played([X_WINS, duel("x", "z", 1)], [X_IS_THIRD])
    played([scored], top=DUEL | {"matchups": {"score": "goals"}})
    played([episode()], top={})
    wanted = stored()
    MigrationExecutor(connection).migrate([("episodes", "0004_index_agents")])
    for total in Total.objects.all():
        Total.objects.filter(pk=total.pk).update(tally=as_released(total.tally))
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())
    assert stored() == wanted
