"""What each kind of block shows, and to whom."""

import json
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlweb.accounts.models import Project
from rlweb.reports import kinds, services
from rlweb.reports.document import Block
from rlweb.reports.figures import Reading
from rlweb.reports.models import FrozenBlock, Report
from rlweb.runs.models import Run
from rlweb.runs.services import actions
from rlweb.sweeps import services as sweeps
from rlweb.sweeps.models import Sweep
from rlweb.sweeps.selectors import runs_in
from tests.builders import NO_ID, default_project, trained_run
from tests.markup import condensed
from tests.reports.builders import block, figures_of, one_of_each, written


@pytest.fixture
def subjects(two_cpus):
    return one_of_each()


def test_blocks_have_the_figures_of_their_pages(subjects, signed_in):
    shown = dict(zip(subjects.blocks, figures_of(written(*subjects.blocks.values())), strict=True))
    assert [figure.error for figure in shown.values() if figure.error] == []
    data = {kind: json.loads(figure.data) for kind, figure in shown.items()}
    runs = "&".join(f"run={pk}" for pk in subjects.ids.split(", "))

    def rest(route):
        return signed_in.get(f"/api/v1/{route}").json()

    assert data["chart"]["series"][0]["y"] == [1, 5, 9]
    assert data["comparison"]["series"] == rest(f"series?{runs}&metric=return_mean")["series"]
    assert data["ratings"]["ratings"] == rest(f"runs/{subjects.game.pk}/ratings")["ratings"] != []
    assert rest(f"verdict?{runs}&group=training.lr")["sentence"] in shown["verdict"].html
    assert "lr 0.2 is better than lr 0.1" in shown["leaderboard"].html
    assert "6 · 0 · 3" in condensed(shown["matchups"].html)
    assert signed_in.get(shown["replay"].files["video"].url).getvalue() == b"webm"
    images = shown["media"].files.values()
    assert [file.read() for file in images] == [signed_in.get(f.url).getvalue() for f in images]
    assert len(images) == 2


def test_a_faulty_block_says_why_and_leaves_the_rest_whole(subjects):
    run, ids = subjects.run.pk, subjects.ids
    faults = {
        block("chrt", run=run): "Did you mean chart?",
        block("chart", run=run, smoth=0.5): "Did you mean smooth?",
        block("chart", run=run, smooth=2): "smooth: Ensure",
        block("chart", run=run, metric="retrun_mean"): "Did you mean return_mean?",
        block("chart", run=run, panel="Retrun"): "Did you mean Return?",
        block("chart", run=NO_ID): f"Run {NO_ID} is gone",
        block("media", run=run, name="veiw"): "Did you mean view?",
        block("media", run=run, name="view", iteration=0): "no such image",
        block("chart"): "run: This field is required",
        block("chart", run=run, title="t" * 5000): "at most 5,000 characters",
        "```rlweb chart\nrun 1\n```": "unlike: run 1",
        "```rlweb chart\nrun: 1\nrun: 2\n```": "one value",
        block("comparison", run=ids, q="lr > 0"): "no effect",
        block("comparison", q="lrr > 0"): "lrr",
        block("comparison", q="nothing"): "No run in the project Default matches",
        block("verdict", run=run): "two groups",
        block("verdict", run=ids, a="lr 0.3"): "The groups are lr 0.1; lr 0.2.",
        block("matchups", run=run, iteration_min=2, iteration_max=1): "above",
    }
    *refused, last = figures_of(written(*faults, subjects.blocks["chart"]))
    for figure, words in zip(refused, faults.values(), strict=True):
        assert words in figure.error
    assert not last.error


def test_no_options_make_a_block_raise(subjects, admin):
    values = ["", "0", "-1", "nan", "inf", "1e400", "9" * 30, "*", "true", "\ud800", "\0", "log"]
    values += ["iteration", "wall_time", "return_mean", "env_steps", "tag", "lower", "0.5", "lr>"]
    sound = {
        kind: Block(kind, text.split("\n", 1)[1][:-3]) for kind, text in subjects.blocks.items()
    }

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(list(sound)), st.data())
    def check(kind, data):
        names = st.sampled_from(list(kinds.KINDS[kind].options().fields))
        changed = data.draw(st.dictionaries(names, st.tuples(st.sampled_from(values)), max_size=2))
        drawn = Block.of(kind, sound[kind].options() | changed)
        figure = kinds.draw(drawn, Reading(admin, default_project()))
        assert figure.html.encode()
        assert figure.error or figure.projects

    check()


@pytest.mark.parametrize("is_frozen", [False, True])
def test_no_block_shows_a_run_of_a_project_that_the_reader_is_not_in(
    subjects, admin, member, client, is_frozen
):
    secret = Project.objects.create(name="secret")
    Run.objects.update(project=secret, name="hush")
    Sweep.objects.update(project=secret, name="hush")
    own = trained_run([3.0])
    both = block("comparison", run=f"{own.pk}, {subjects.run.pk}")
    report = written(*subjects.blocks.values(), both, block("chart", run=own.pk))
    if is_frozen:
        services.freeze(report, admin)
    *hidden, mixed, shown = figures_of(report, member)
    assert all("not yours to see" in condensed(figure.html) for figure in (*hidden, mixed))
    assert not shown.error
    client.force_login(member)
    download = f"/reports/{report.pk}/download"
    assert not any("hush" in figure.html + figure.data for figure in (*hidden, mixed))
    assert b", hush" not in client.get(download).content
    assert b"data:video/webm;base64,d2VibQ" not in client.get(download).content
    videos = [
        f"/frozen-blocks/{row.pk}/video"
        for row in FrozenBlock.objects.all()
        if "video" in row.files
    ]
    assert [client.get(url).status_code for url in videos] == [404] * is_frozen

    member.memberships.create(project=secret, role="viewer")
    assert not any(figure.error for figure in figures_of(report, member))
    assert b", hush" in client.get(download).content
    assert b"data:video/webm;base64,d2VibQ" in client.get(download).content
    assert [client.get(url).getvalue() for url in videos] == [b"webm"] * is_frozen


def test_a_leaderboard_has_its_winner_on_fresh_seeds(subjects, admin):
    sweeps.confirm(Sweep.objects.get(), admin, 2)
    (figure,) = figures_of(written(subjects.blocks["leaderboard"]))
    assert ("On fresh seeds" in figure.html, "<form" in figure.html) == (True, False)


def test_a_search_keeps_to_the_reports_project(subjects):
    Run.objects.exclude(pk=subjects.run.pk).update(project=Project.objects.create(name="other"))
    (figure,) = figures_of(written(block("comparison")))
    assert [run["id"] for run in json.loads(figure.data)["view"]["runs"]] == [subjects.run.pk]


def test_a_deleted_run_is_named_and_is_back_once_restored(subjects, admin, signed_in):
    both = block("comparison", run=f"{subjects.run.pk}, {subjects.ids}")
    report = written(subjects.blocks["chart"], subjects.blocks["replay"], both)
    actions.delete(subjects.run, admin)
    assert all("is gone" in condensed(figure.html) for figure in figures_of(report))
    assert [bool(figure.error) for figure in figures_of(report)] == [True, True, False]
    signed_in.post(f"/api/v1/deleted-runs/{subjects.run.pk}/restore", {}, "application/json")
    assert not any("gone" in figure.html for figure in figures_of(report))


def test_adding_holds_a_block_to_what_the_page_showed(subjects, signed_in):
    def added(kind, **query):
        form = {"kind": kind, "query": urlencode(query, doseq=True), "title": "New"}
        assert "Added to" in signed_in.post("/reports/add", form).text
        return Report.objects.latest("pk").text

    sweep = {"q": f"sweep={subjects.sweep.pk}", "group": "configuration"}
    best = f"run {runs_in(subjects.sweep).last().pk}"
    assert added("verdict", **sweep, a=best, smooth=0.5, at="") == block(
        "verdict", q=sweep["q"], metric="return_mean", group="configuration", a="lr 0.2", b="lr 0.1"
    )
    two = ["return_mean", "length_mean"]
    assert added("comparison", q="lr > 0.05", metric=two, only=two[1], a="x") == block(
        "comparison", run=subjects.ids, metric="length_mean"
    )
    assert "metric: return_mean\nmetric: length_mean\ngroup: configuration\nonly: l" in added(
        "comparison", **sweep, metric=two, only=two[1]
    )
    of_no_run = {"kind": "chart", "query": f"run={NO_ID}", "title": "Kept"}
    refused = signed_in.post("/reports/add", of_no_run)
    assert (refused.status_code, Report.objects.count()) == (400, 3)
    assert f"Run {NO_ID} is gone" in refused.text
    assert 'value="Kept"' in refused.text
