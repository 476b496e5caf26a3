import csv
import io
import json
import math

import pyarrow.parquet
import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from rlweb.episodes import charts
from rlweb.episodes.totals import Scope
from rlweb.runs.models import Run
from tests.builders import DUEL, duel, episode, iteration, report, stored_run, streamed, strict_json
from trainer.report import events

ODD = "=<b>x</b>"


def run_with(*episodes, top=DUEL):
    return report(
        stored_run(top=top), events.Episodes(iteration=1, episodes=episodes), iteration(1)
    )


def test_two_agents_on_one_module_keep_their_rows_and_are_labelled_as_sum_and_mean(api, signed_in):
    run = run_with(episode(agents=[("a", "x", 1), ("b", "x", 9)]))
    found = api.get(f"/api/v1/runs/{run.pk}/returns").json()
    assert [each["mean"] for each in found["agents"]] == [1, 9]
    assert found["modules"] == [
        {"module": "x", "episodes": 1, "mean_over_agents": 5, "sum_over_agents": 10}
    ]
    assert "Sum over agents" in signed_in.get(f"/runs/{run.pk}/episodes").text


def test_the_three_exports_hold_the_same_rows_under_the_filters(api):
    kept = episode(agents=[(ODD, "x", 0), ("b", "y", math.inf)], info={"goals": 2}, length=7)
    run = run_with(duel("x", "z", 1), kept, duel("z", "y", 1))

    def export(kind):
        query = {"format": kind, "module": "y", "length_max": 7}
        return api.get(f"/api/v1/runs/{run.pk}/episodes", query)

    rows = pyarrow.parquet.read_table(io.BytesIO(b"".join(export("parquet")))).to_pylist()
    named = ("number", "agent", "module", "return", "info/goals", "joined")
    assert [[row[name] for name in named] for row in rows] == [
        [2, ODD, "x", 0, 2, None],
        [2, "b", "y", math.inf, 2, None],
    ]
    cells = list(csv.DictReader(io.StringIO(streamed(export("csv")))))
    assert [(row["agent"], row["return"]) for row in cells] == [(f"'{ODD}", "0.0"), ("b", "inf")]
    lines = list(map(strict_json, streamed(export("jsonl")).splitlines()))
    assert [(row["agent"], row["return"]) for row in lines] == [(ODD, 0), ("b", None)]


def test_rest_pages_through_a_sorted_list(api):
    run = run_with(*map(episode, [3, math.nan, 1, 3, 2]), top={})
    url, seen = f"/api/v1/runs/{run.pk}/episodes?sort=-return&limit=2", []
    while url:
        page = api.get(url).json()
        url, seen = page["next"], seen + [each["number"] for each in page["results"]]
    assert seen == [4, 1, 5, 3, 2]


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ({"return_min": "1,5"}, "return_min"),
        ({"return_min": "nan"}, "return_min"),
        ({"length_min": "5", "length_max": "2"}, "length_min"),
        ({"info_min": "1"}, "info"),
        ({"outcome": "win"}, "outcome"),
        ({"sort": "fun"}, "sort"),
    ],
)
def test_a_bad_filter_is_named_and_stays_in_the_form(api, signed_in, query, field):
    run = run_with(duel("x", "y", 1, info={"goals": 1}))
    assert list(api.get(f"/api/v1/runs/{run.pk}/episodes", query).json()["errors"]) == [field]
    page = signed_in.get(f"/runs/{run.pk}/episodes", query)
    assert page.status_code == 400
    assert all(f'value="{text}"' in page.text for text in query.values())


def test_names_stay_text_on_every_page(signed_in):
    run = run_with(episode(agents=[(ODD, ODD, 1), ("b", "y", 0)], info={ODD: 1}))
    for url in (
        f"/runs/{run.pk}/episodes",
        f"/runs/{run.pk}/matchups",
        run.episodes.get().get_absolute_url(),
    ):
        text = signed_in.get(url).text
        assert "&lt;b&gt;" in text
        assert "<b>" not in text


@pytest.mark.parametrize("figure", ["return", "length", "agent_return", "info/goals"])
def test_the_charts_are_strict_json_whatever_the_returns(signed_in, figure):
    returns = [1, math.nan, math.inf, -1e308, 1e308, 1e308, 2]
    run = run_with(*(episode(agents=[("a", "x", r)], info={"goals": 1}) for r in returns))
    found = strict_json(signed_in.get(f"/runs/{run.pk}/episodes/charts", {"y": figure}).text)
    assert found["lines"]["agent"] == [["a", [1.5]]]
    assert sum(share or 0 for row in found["density"]["shares"] for share in row) == pytest.approx(
        1
    )


def test_a_thinned_chart_keeps_the_extremes_and_a_rare_kind_is_drawn_whole(signed_in, monkeypatch):
    monkeypatch.setattr(charts, "DOTS", 100)
    run = run_with(*(episode(900 * (n == 333), truncated=n % 50 == 7) for n in range(1000)), top={})
    url = f"/runs/{run.pk}/episodes/charts"
    found = signed_in.get(url).json()
    assert (found["stride"], max(dot[3] for dot in found["dots"])) == (16, 900)
    assert len(signed_in.get(url, {"truncated": "true"}).json()["dots"]) == 20


@pytest.mark.django_db(transaction=True)
def test_episodes_from_before_the_totals_get_their_games():
    run = run_with(duel("x", "y", 1), duel("y", "x", 1), duel("x", "y", math.nan))
    before = json.dumps(Scope(run).tally().to_data(), sort_keys=True)
    MigrationExecutor(connection).migrate([("episodes", "0001_initial")])
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())
    after = Scope(Run.objects.get()).tally()
    assert json.dumps(after.to_data(), sort_keys=True) == before
    assert after.games["x", "y"][:4] == [1, 0, 1, 2]


def test_a_misspelt_filter_is_refused(api):
    reply = api.get(f"/api/v1/runs/{stored_run().pk}/episodes?modul=a&format=csv")
    assert "Did you mean module?" in reply.json()["errors"]["modul"][0]
