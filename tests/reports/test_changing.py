"""Editing, freezing and deleting."""

import json

import pytest

from rlweb.accounts.models import Action
from rlweb.artifacts.store import REPORTS, store
from rlweb.reports import selectors, services
from rlweb.reports.document import Block
from rlweb.reports.models import Report
from rlweb.runs.services import actions
from rlweb.sweeps import services as sweeps
from rlweb.web.errors import Conflict, InvalidInput
from tests import builders
from tests.artifacts.conftest import bucket, each_store  # noqa: F401
from tests.forms import sent_by
from tests.reports.builders import block, figures_of, one_of_each, written
from tests.trash.removing import remove_deleted_runs

JSON = "application/json"
CHART = Block.of("chart", {"run": ["1"]})


def save(client, report, text, version=1):
    return client.post(
        f"/reports/{report.pk}/edit", {"title": "T", "text": text, "version": version}
    )


def stored_text():
    return Report.objects.get().text


def test_blocks_that_were_added_meanwhile_are_kept(signed_in, admin):
    report = written("Old")
    for run in "12":
        services.add(report, admin, Block.of("chart", {"run": [run]}))
    save(signed_in, report, "New", version=2)
    assert stored_text() == f"New\n\n{block('chart', run=2)}"
    assert "while you wrote" in signed_in.get(report.get_absolute_url()).text


def test_another_edit_is_shown_before_it_can_be_overwritten(signed_in, admin):
    report = written("Old")
    save(signed_in, report, "Theirs")
    services.add(report, admin, CHART)
    refused = save(signed_in, report, "Mine")
    sent = sent_by(refused.text)
    assert (refused.status_code, sent["text"], stored_text()[:6]) == (409, ["Mine"], "Theirs")
    assert '<span class="removed">-Theirs</span>' in refused.text
    save(signed_in, report, "Mine", sent["version"][0])
    assert stored_text() == "Mine"


@pytest.mark.parametrize("status", [400, 403, 404, 409])
def test_no_refusal_loses_the_typed_text(client, admin, member, status):
    report, text = written("Old"), "</textarea><script>mine</script>"
    client.force_login(member)
    match status:
        case 400:
            text += "a" * 100_000
        case 403:
            member.memberships.update(role="viewer")
        case 404:
            services.delete(report, admin)
        case 409:
            services.freeze(report, admin)
    refused = save(client, report, text)
    assert (refused.status_code, sent_by(refused.text)["text"]) == (status, [text])


def test_a_full_report_takes_no_further_block(admin):
    report = written(*[CHART.source] * 50)
    with pytest.raises(InvalidInput, match="at most 50 blocks"):
        services.add(report, admin, CHART)


def shown_by(report):
    return [
        (figure.html, figure.data, [file.read() for file in figure.files.values()])
        for figure in figures_of(report)
    ]


@pytest.mark.usefixtures("each_store")
def test_a_frozen_report_outlives_its_runs(
    two_cpus, admin, signed_in, django_capture_on_commit_callbacks
):
    subjects, live = one_of_each(), builders.trained_run([1.0], ended=None)
    report = written(*subjects.blocks.values(), block("chart", run=live.pk))
    before = shown_by(report)
    services.freeze(report, admin)
    copy = services.copy(report, admin)
    builders.report(live, builders.iteration(2, return_mean=7.0))
    assert shown_by(copy)[-1] != before[-1]
    with django_capture_on_commit_callbacks(execute=True):
        sweeps.delete(subjects.sweep, admin)
        for run in (subjects.run, subjects.game):
            actions.delete(run, admin)
        remove_deleted_runs()
    assert not store().exists(subjects.replay.video)
    assert all(figure.error for figure in figures_of(copy)[:-1])
    assert shown_by(report) == before
    (video,) = [figure.files["video"] for figure in figures_of(report) if "video" in figure.files]
    assert signed_in.get(video.url).getvalue() == b"webm"
    assert selectors.frozen_keys() <= set(store().all_keys())
    with pytest.raises(Conflict, match="frozen"):
        services.add(report, admin, CHART)

    with django_capture_on_commit_callbacks(execute=True):
        services.delete(report, admin)
    assert not list(store().files_in(REPORTS))
    done = Action.objects.filter(what=f"report {report.pk}, Findings").order_by("pk")
    assert [action.verb for action in done] == ["created", "froze", "deleted"]


def test_what_cannot_be_frozen_whole_stays_live(
    two_cpus, admin, signed_in, monkeypatch, django_capture_on_commit_callbacks
):
    replay = one_of_each().blocks["replay"]
    with pytest.raises(Conflict, match=f"line 5 first. Run {builders.NO_ID} is gone"):
        services.freeze(written(replay, block("chart", run=builders.NO_ID)), admin)
    report = written(replay)
    services.edit(report, admin, 1, text="Changed while its figures were read")
    with (
        django_capture_on_commit_callbacks(execute=True),
        pytest.raises(Conflict, match="version 2"),
    ):
        services.freeze(report, admin)
    monkeypatch.setattr(selectors, "MAX_BYTES", 100)
    large = written(replay)
    for reply in (
        signed_in.post(f"/reports/{large.pk}/freeze", {"version": 1}, follow=True),
        signed_in.get(f"/reports/{large.pk}/download", follow=True),
    ):
        assert "passes that at the block on line 1" in reply.text
    assert not Report.objects.exclude(frozen_at=None)
    assert not list(store().files_in(REPORTS))


def test_a_report_over_rest(api):
    made = api.post("/api/v1/reports", {"title": "A <b>", "text": "**one**"}, JSON).json()
    route = f"/api/v1/reports/{made['id']}"
    assert (made["version"], made["project"], made["owner"]) == (1, "Default", "admin")
    assert api.patch(route, {"text": "two", "version": 1}, JSON).json()["title"] == "A <b>"
    assert api.patch(route, {"text": "three", "version": 1}, JSON).status_code == 409
    assert "version" in api.patch(route, {"text": "three"}, JSON).json()["errors"]
    assert api.post(f"{route}/freeze", {"version": 1}, JSON).status_code == 409
    assert api.post(f"{route}/freeze", {}, JSON).json()["frozen_at"]
    file = api.get(f"{route}/file")
    assert file["Content-Disposition"] == 'attachment; filename="a-b.html"'
    assert b"<p>two</p>" in file.content
    assert [row["title"] for row in api.get("/api/v1/reports").json()["results"]] == ["A <b>"]
    assert api.delete(route).status_code == 204


def test_the_longest_report_is_taken_as_curl_sends_it(api):
    as_curl, text = "application/x-www-form-urlencoded", "\N{ROCKET}" * 100_000
    made = api.post("/api/v1/reports", json.dumps({"title": "a&b", "text": text}), as_curl).json()
    assert (made["title"], made["text"]) == ("a&b", text)
    route = f"/api/v1/reports/{made['id']}"
    assert api.patch(route, '{"text": "two", "version": 1}', as_curl).json()["version"] == 2
    assert api.post(f"{route}/freeze", '{"version": 1}', as_curl).status_code == 409


def test_the_admin_panel_deletes_a_frozen_report_and_keeps_its_project(two_cpus, signed_in, admin):
    report = services.freeze(written(block("chart", run=builders.trained_run([1.0]).pk)), admin)
    page = signed_in.get(f"/admin/accounts/project/{report.project_id}/delete/")
    assert "has 1 reports" in page.text
    signed_in.post(f"/admin/reports/report/{report.pk}/delete/", {"post": "yes"})
    assert not Report.objects.exists()
