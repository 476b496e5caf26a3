import csv
import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.metrics import pieces, selectors, services
from rlweb.metrics.models import Block, Row
from rlweb.metrics.thinning import thin
from tests.builders import NO_ID, iteration, report, stored_run, streamed, strict_json
from trainer.report import events

LOSSES = [1.0, math.nan, math.inf, -math.inf, 2.0]


def exported(api, run, kind="csv"):
    return streamed(api.get(f"/api/v1/runs/{run.pk}/metrics?format={kind}"))


def table(api, run):
    return list(csv.DictReader(io.StringIO(exported(api, run))))


def series(api, query):
    return strict_json(api.get(f"/api/v1/series?{query}").text)["series"]


@pytest.mark.parametrize("packed", [False, True])
def test_nan_and_infinity_are_kept_in_csv_and_are_gaps_in_json(api, packed):
    run = report(stored_run(), *(iteration(n + 1, loss=loss) for n, loss in enumerate(LOSSES)))
    if packed:
        services.pack(run.job.pk)
    assert [row["loss"] for row in table(api, run)] == ["1.0", "nan", "inf", "-inf", "2.0"]
    lines = exported(api, run, "jsonl").splitlines()
    assert [strict_json(line)["loss"] for line in lines] == [1, None, None, None, 2]
    assert series(api, f"metric=loss&run={run.pk}")[0]["y"] == [1, None, None, None, 2]


def test_an_export_has_metrics_that_first_appear_late(api):
    run = report(stored_run(), iteration(1, loss=0), iteration(2, loss=1))
    services.pack(run.job.pk)
    report(run, iteration(3, {'lr=0.1,"b"': 0, "=cmd()": 1}, return_mean=5))
    rows = table(api, run)
    assert list(rows[0])[:4] == ["iteration", "env_steps", "wall_time", "return_mean"]
    assert [row['lr=0.1,"b"'] for row in rows] == ["", "", "0.0"]
    assert [row["loss"] for row in rows] == ["0.0", "1.0", ""]
    assert "'=cmd()" in rows[0]


def sparse(first, last):
    return [iteration(n, {"a": n} | ({} if n % 7 else {"b": -n})) for n in range(first, last + 1)]


@pytest.mark.parametrize("sizes", [[255, 1, 255, 1, 3], [100, 5000, 4000, 7], [4096, 300, 256]])
def test_any_batches_make_full_blocks_and_one_short_one(api, sizes):
    run = stored_run()
    for size in sizes:
        run = report(run, *sparse(run.iteration + 1, run.iteration + size))
    assert Row.objects.count() < services.PACK_AT
    services.pack(run.job.pk)
    ends = list(Block.objects.order_by("pk").values_list("last_iteration", flat=True))
    assert ends == [*range(4096, last := sum(sizes), 4096), last]
    found = selectors.series_of(run, ["a", "b"], "iteration")
    assert [each.tolist() for each in found["a"]] == [list(range(1, last + 1))] * 2
    assert found["b"][0].tolist() == (-found["b"][1]).tolist() == list(range(7, last + 1, 7))


def test_a_block_that_is_replaced_as_it_is_read_is_read_again(db, monkeypatch):
    run = report(stored_run(), *sparse(1, 300))

    def replace_it_first(*given):
        monkeypatch.undo()
        report(run, *sparse(301, 600))
        return pieces.Piece(*given)

    monkeypatch.setattr(pieces, "Piece", replace_it_first)
    assert selectors.series_of(run, ["a"], "iteration")["a"][1].tolist() == list(range(1, 601))


def test_an_export_that_packing_overtakes_has_each_iteration_once(db):
    run = report(report(stored_run(), *sparse(1, 300)), *sparse(301, 310))
    stream = selectors.pieces_of(run)
    seen = next(stream).axes["iteration"].tolist()
    report(run, *sparse(311, 5000))
    seen += [number for piece in stream for number in piece.axes["iteration"].tolist()]
    assert seen == list(range(1, 5001))


def test_a_chart_of_many_runs_takes_no_more_queries(api, django_assert_max_num_queries):
    runs = [report(stored_run(), *sparse(1, 250 + index)) for index in range(12)]
    with django_assert_max_num_queries(10):
        found = series(api, "metric=a&" + "&".join(f"run={run.pk}" for run in runs))
    assert [each["y"][-1] for each in found] == list(range(250, 262))


def test_metrics_past_the_limit_are_left_out_and_the_log_says_so_once(api):
    run = report(stored_run(), iteration(1, {f"m{n}": n for n in range(events.MAX_METRICS - 1)}))
    for number in (2, 3):
        run = report(run, iteration(number, m1=5, last=6, refused=7))
    found = series(api, f"metric=m1&metric=last&metric=refused&run={run.pk}")
    assert [each["y"] for each in found] == [[1, 5, 5], [6, 6], []]
    assert ["at most 10,000 metrics" in each.text for each in run.job.log_chunks.all()] == [True]


def test_packing_changes_nothing_that_is_read(api):
    run = report(stored_run(), *sparse(1, 200))
    before = exported(api, run), series(api, f"metric=a&metric=b&run={run.pk}")
    services.pack(run.job.pk)
    assert not Row.objects.exists()
    assert (exported(api, run), series(api, f"metric=a&metric=b&run={run.pk}")) == before
    assert before[1][1]["x"][:2] == [700, 1400]


def test_the_rows_of_a_short_run_are_packed_once_it_has_ended(db):
    run = report(stored_run(), iteration(1, a=1))
    services.pack_due()
    assert Row.objects.count() == 1
    report(run, events.Ended(state="finished"))
    services.pack_due()
    assert Row.objects.count() == 0


@pytest.mark.parametrize(
    ("query", "field"),
    [("run=1", "metric"), (f"metric=a&run={NO_ID}", "run"), ("metric=a&run=1&points=0", "points")],
)
def test_a_bad_series_query_names_its_field(api, query, field):
    assert list(api.get(f"/api/v1/series?{query}").json()["errors"]) == [field]


@given(st.integers(1, 50_000), st.integers(5, 2000), st.randoms())
def test_thinning_keeps_the_ends_and_any_spike_or_gap(size, points, random):
    y = np.full(size, 80.0)
    marked = random.sample(range(size), min(size, 3))
    y[marked] = [0, 500, math.nan][: len(marked)]
    kept = thin(y, points).tolist()
    assert len(kept) <= points
    assert kept == sorted(set(kept))
    assert {0, size - 1, *marked} <= set(kept)
    assert kept[-1] == size - 1


def test_an_axis_can_be_asked_for_as_a_metric(api):
    run = report(stored_run(), iteration(1, a=1), iteration(2, a=1))
    (found,) = series(api, f"metric=wall_time&run={run.pk}")
    assert (found["x"], found["y"]) == ([100, 200], [1, 2])
