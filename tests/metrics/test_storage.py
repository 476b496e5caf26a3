import csv
import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.metrics import services
from rlweb.metrics.models import Row
from rlweb.metrics.thinning import thin
from tests.builders import iteration, report, stored_run, streamed, strict_json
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


def test_packing_changes_nothing_that_is_read(api):
    sparse = (iteration(n, {"a": n} | ({"b": -n} if n % 7 == 0 else {})) for n in range(1, 301))
    run = report(stored_run(), *sparse)
    before = exported(api, run), series(api, f"metric=a&metric=b&run={run.pk}")
    services.pack_due()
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
    [("run=1", "metric"), ("metric=a&run=999", "run"), ("metric=a&run=1&points=0", "points")],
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
