import csv
import io
import json
import math
from urllib.parse import quote

import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlweb.runs.models import Run
from rlweb.runs.selectors import search as conditions
from rlweb.runs.services import labels
from tests.builders import iteration, report, spec, stored_run
from tests.markup import condensed


def run_with(name, returns=(), state="finished", seed=0, **training):
    run = stored_run(name, "running", top={"config": spec(training=training)["config"]})
    report(run, *(iteration(number, return_mean=each) for number, each in enumerate(returns, 1)))
    Run.objects.filter(pk=run.pk).update(state=state, seed=seed)
    run.jobs.update(state=state)
    return run


@pytest.fixture
def three(db):
    labels.tag([run_with("fast", [5], lr=0.01, gamma=1.0)], ["paper"])
    run_with("slow", [-1e-13], lr=0.0001)
    run_with("lr=0.1 by default", state="failed")


@pytest.mark.parametrize(
    ("search", "names"),
    [
        ("training.lr < 0.001", {"slow", "lr=0.1 by default"}),
        ("lr>=1e-4 and lr != 0.01", {"slow"}),
        ("lr = 5e-5", {"lr=0.1 by default"}),
        ("gamma = 1, tag = paper", {"fast"}),
        ("tag != paper state = finished", {"slow"}),
        ("fcnet_hiddens = [256, 256] paper", {"fast"}),
        ("return_mean < 0 env = cartpole-v1", {"slow"}),
        ('"lr=0.1"', {"lr=0.1 by default"}),
    ],
)
def test_a_search_counts_defaults_too(three, api, search, names):
    assert {
        each["name"] for each in api.get(f"/api/v1/runs?q={quote(search)}").json()["results"]
    } == names


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ("training.lrr < 1", "Did you mean training.lr"),
        ("lr < 0,001", "needs a number"),
        ("lr <", "must follow"),
        ("a or b", "no or"),
        ("state = done", "The states are"),
    ],
)
def test_a_bad_search_is_refused_by_its_cause(three, signed_in, search, words):
    assert words in signed_in.get(f"/api/v1/runs?q={quote(search)}").json()["errors"]["q"][0]
    assert words in signed_in.get(f"/?q={quote(search)}").text


PIECES = [
    "lr",
    "tag",
    "id",
    "name",
    "<",
    "=",
    "!=",
    " ",
    '"',
    "[",
    "]",
    "{",
    "1e999",
    ".nan",
    "9" * 30,
    "*a",
    "null",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_search_is_run_or_refused(three, search):
    try:
        found = conditions.parse(search, Run.objects.all())
    except ValueError:
        return
    assert Run.objects.filter(found).count() <= 3


def test_the_list_sorts_by_a_setting_as_numbers(three, signed_in):
    rows = signed_in.get("/?columns=lr&sort=training.lr").context["rows"]
    assert [values for _, values in rows] == [["5e-05"], ["0.0001"], ["0.01"]]


def test_ticked_runs_are_tagged_archived_and_deleted(three, signed_in):
    first, second, _ = Run.objects.order_by("pk").values_list("pk", flat=True)

    def act(action, *ids, **more):
        page = signed_in.post("/runs/act", {"action": action, "run": ids, **more}, follow=True)
        return [run.name for run, _ in page.context["rows"]]

    assert act("tag", first, second, tags="old, x", back="q=tag%3Dold") == ["slow", "fast"]
    assert act("archive", first, back="q=old") == ["slow"]
    assert act("delete", second, back="archived=true") == ["fast"]
    assert Run.objects.count() == 2


def test_notes_and_tags_are_kept_as_typed_when_refused_and_stay_text(signed_in):
    url, notes = run_with("run").get_absolute_url(), "<b>mine</b>"
    refused = signed_in.post(url, {"notes": notes, "tags": "a<b"})
    assert (refused.status_code, "&lt;b&gt;mine" in refused.text, Run.objects.get().notes) == (
        400,
        True,
        "",
    )
    assert notes not in signed_in.post(url, {"notes": notes, "tags": "b a"}, follow=True).text
    changed = signed_in.patch(
        f"/api/v1{url}", {"archived": True}, content_type="application/json"
    ).json()
    assert (changed["notes"], changed["tags"], changed["archived"]) == (notes, ["a", "b"], True)


def test_a_view_is_saved_as_its_url(three, signed_in):
    view = {"page": "compare", "back": "q=paper&smooth=0.5", "name": "Mine"}
    assert signed_in.post("/views", view).url == "/compare?q=paper&smooth=0.5"
    assert 'href="/compare?q=paper&amp;smooth=0.5">Mine<' in signed_in.get("/").text


def test_the_table_has_only_settings_that_differ(three, signed_in):
    context = signed_in.get("/compare").context
    assert context["paths"] == ["training.gamma", "training.lr"]
    assert [values for *_, values in context["rows"]][:2] == [["1", "0.01"], ["0.99", "0.0001"]]


def test_groups_have_bands_and_a_verdict(signed_in):
    for seed in range(4):
        run_with("good", [1, 10 + seed, 50], seed=seed, lr=0.01)
        run_with("bad", [1, 2 + seed], seed=seed, lr=0.5)
    good, bad = signed_in.get("/api/v1/bands?group=lr").json()["bands"]
    assert (good["group"], good["centre"][-1], bad["centre"][-1], bad["x"][-1]) == (
        "lr 0.01",
        50,
        3.5,
        200,
    )
    verdict = signed_in.get("/api/v1/verdict?group=lr").json()
    assert (verdict["budgets"], verdict["iqms"][0]["value"]) == ({"CartPole-v1": 200}, 11.5)
    page = signed_in.get("/compare?group=training.lr&better=lower").text
    assert "lr 0.5 is better than lr 0.01" in page
    assert "intervals are too narrow" in page
    assert 'id="cautions"' not in page
    near = signed_in.get("/api/v1/bands?group=lr&x_min=120&x_max=130").json()["bands"][0]["x"]
    assert (near[0], near[-1], len(near)) == (120, 130, 200)


def test_runs_that_share_a_seed_are_one_seed_and_the_page_says_so(signed_in):
    for epochs in (1, 3):
        run_with("run", [epochs], lr=0.012345678912, num_epochs=epochs)
    (band,) = signed_in.get("/api/v1/bands?group=lr").json()["bands"]
    assert (band["group"], band["centre"], band["seeds"]) == ("lr 0.01235", [2], [1])
    page = condensed(signed_in.get("/compare?group=lr").text)
    assert "also differ in num_epochs. Runs of a group that share a seed" in page


def test_a_zoom_has_full_detail_and_smoothing_is_of_every_point(api):
    run = run_with("long", [80.0] * 499 + [0] + [80] * 500)
    route = f"/api/v1/series?run={run.pk}&metric=return_mean&x=iteration&points=20"
    (near,) = api.get(f"{route}&x_min=495&x_max=505&smooth=0.5").json()["series"]
    assert near["x"] == list(range(494, 507))
    assert near["smoothed"][5:9] == pytest.approx([80, 40, 60, 70])


def test_an_export_has_the_union_of_columns_and_every_value(api):
    one, other = stored_run('lr=0.1,"b"'), stored_run("other")
    losses = [1, math.nan, math.inf, -math.inf, 2]
    report(one, *(iteration(number, loss=each) for number, each in enumerate(losses, 1)))
    report(other, iteration(1, score=0))

    def exported(extension):
        return b"".join(api.get(f"/api/v1/metrics?format={extension}").streaming_content)

    rows = list(csv.DictReader(io.StringIO(exported("csv").decode())))
    assert [row["loss"] for row in rows] == ["1.0", "nan", "inf", "-inf", "2.0", ""]
    assert [(row["name"], row["score"]) for row in rows[4:]] == [
        ('lr=0.1,"b"', ""),
        ("other", "0.0"),
    ]
    assert rows[0]["config/env_runners.num_env_runners"] == "0"
    table = pyarrow.parquet.read_table(io.BytesIO(exported("parquet")))
    assert str(table["loss"].to_pylist()) == "[1.0, nan, inf, -inf, 2.0, None]"
    assert json.loads(exported("jsonl").splitlines()[1])["loss"] is None
