"""Media on the server: the list, the bytes, the limits, and what a resume or a deletion does."""

import io

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from PIL import Image

from rlweb.ingest.services import store_batch
from rlweb.media import services
from rlweb.media.models import Item, Track
from rlweb.runs.selectors.runs import log_chunks_of, text_of_log
from rlweb.runs.services import actions, resume_and_fork
from tests.artifacts.conftest import bucket, each_store  # noqa: F401
from tests.builders import iteration, report, sent_file, start, stored_run, trained_run
from tests.media.builders import film, log_media, outgoing, picture
from tests.trash.removing import remove_deleted_runs
from trainer.report import calls, events

EACH_KIND = {"frame": [picture(9)], "film": [film(9)], "note": ["<b>é</b>"], "speeds": [1, 2, 2]}


@pytest.fixture
def run(db):
    return stored_run()


def listed(api, run, **query):
    return api.get(f"/api/v1/runs/{run.pk}/media", query).json()


def refusals(api, run):
    return api.get(f"/api/v1/runs/{run.pk}/media/refusals").json()


def test_each_kind_is_served_and_goes_with_its_run(api, admin, run, each_store):  # noqa: F811
    log_media(run, {3: EACH_KIND})
    items = {item["kind"]: item for item in listed(api, run)}
    assert {kind: (item["name"], item["iteration"]) for kind, item in items.items()} == {
        "image": ("frame", 3),
        "video": ("film", 3),
        "text": ("note", 3),
        "histogram": ("speeds", 3),
    }
    image, text = api.get(items["image"]["url"]), api.get(items["text"]["url"])
    assert np.array_equal(Image.open(io.BytesIO(image.getvalue())), picture(9))
    assert (text.getvalue().decode(), text["Content-Type"]) == (
        "<b>é</b>",
        "text/plain; charset=utf-8",
    )
    video = api.get(items["video"]["url"], headers={"Range": "bytes=0-3"})
    assert (video.status_code, video.getvalue()) == (206, b"\x1a\x45\xdf\xa3")
    assert api.get(items["histogram"]["url"]).json()["counts"] == [1, 2]

    actions.delete(report(run, events.Ended(state="finished")), admin)
    assert api.get(items["image"]["url"]).status_code == 404
    remove_deleted_runs()
    services.files.remove_discarded()
    assert (list(each_store.all_keys()), Item.objects.count()) == ([], 0)


def test_the_list_has_filters_and_pages(api, run):
    log_media(run, {number: {"note": ["a"], "speeds": [1, 2]} for number in range(1, 6)})
    assert len(listed(api, run)) == 10
    found = listed(api, run, kind="text", iteration_min=2, iteration_max=3)
    assert [(item["name"], item["iteration"]) for item in found] == [("note", 2), ("note", 3)]
    assert len(listed(api, run, name="speeds", iteration=4)) == 1
    assert "kind" in listed(api, run, kind="sound")["errors"]
    url, paged = f"/api/v1/runs/{run.pk}/media?limit=4", []
    while url:
        reply = api.get(url)
        paged += reply.json()
        url = reply.get("Link", "").partition(">")[0].lstrip("<")
    assert paged == listed(api, run)


def test_a_resume_hides_what_it_went_back_on(api, signed_in, admin, two_cpus):
    run = trained_run([1.0], ended=None)
    log_media(report(run, iteration(2)), {1: {"note": ["kept"]}, 2: {"note": ["lost"]}})
    resume_and_fork.resume(report(run, events.Ended(state="stopped")), admin)
    run.refresh_from_db()
    frame = f"/media-tracks/{Track.objects.get().pk}/frame"
    start(run)
    assert signed_in.get(frame).json()["last"] == 1
    log_media(run, {2: {"note": ["again"]}})
    assert [api.get(item["url"]).getvalue() for item in listed(api, run)] == [b"kept", b"again"]
    assert signed_in.get(frame).json()["total"] == 1
    assert len(listed(api, run, superseded=True)) == 3


def test_past_the_limit_on_bytes_the_job_the_log_and_the_page_are_told(
    api, signed_in, run, settings
):
    settings.MEDIA_BYTES_PER_RUN = 10**6
    log_media(run, {1: {"note": ["x" * 10**6]}})
    for number in (2, 3):
        log_media(run, {number: {"note": ["more"], "speeds": [1, 2]}})
    assert [item["kind"] for item in listed(api, run)] == ["text", "histogram", "histogram"]
    assert [one["iteration"] for one in refusals(api, run)] == [2]
    assert text_of_log(log_chunks_of(run)).count("limit of 1 MB") == 1
    assert "limit of 1 MB" in signed_in.get(f"/runs/{run.pk}/media").text
    assert "is not stored" in signed_in.get(f"/runs/{run.pk}").text
    job, again = run.jobs.get(), outgoing({4: {"note": ["more"]}})[-1]
    assert "no media" in store_batch(job, calls.Batch(first=1, events=[again])).commands


def test_the_limits_on_names_and_on_items(api, run, monkeypatch):
    monkeypatch.setattr(services, "MAX_TRACKS", 2)
    monkeypatch.setattr(services, "MAX_ITEMS", 3)
    log_media(run, {number: {f"note {number}": ["a"]} for number in range(4)})
    log_media(run, {number: {"note 0": ["a"]} for number in range(4, 8)})
    assert [item["iteration"] for item in listed(api, run)] == [0, 1, 4]
    names, items = refusals(api, run)
    assert (names["name"], "limit of 2 names" in names["reason"]) == ("note 2", True)
    assert (items["iteration"], "limit of 3 texts" in items["reason"]) == (5, True)


def test_a_file_that_did_not_arrive_or_does_not_fit_its_items_is_named(api, run):
    upload, file = sent_file(b"abc", "bin")
    item = {"iteration": 1, "env_steps": 1, "content_type": "text/plain"}
    lost = events.MediaSaved(file=file, items=[events.PackedItem(name="lost", size=3, **item)])
    long = events.MediaSaved(file=file, items=[events.PackedItem(name="long", size=9, **item)])
    report(report(run, lost), upload, long)
    assert (listed(api, run), [one["name"] for one in refusals(api, run)]) == ([], ["lost", "long"])


def test_histograms_share_their_bins_over_time(signed_in, run):
    values = np.random.default_rng(0).uniform(size=4000)
    log_media(run, {1: {"x": [values]}, 2: {"x": [values + 1]}, 3: {"x": [[1.99] * 200]}})
    history = signed_in.get(f"/media-tracks/{Track.objects.get().pk}/history").json()
    low, high, single = np.array(history["shares"])
    assert (low[:20].sum(), high[20:].sum(), single[-1]) == pytest.approx((1, 1, 1), abs=0.01)
    median = next(line for line in history["percentiles"] if line["rank"] == 50)
    assert median["values"] == pytest.approx([0.5, 1.5, 2], abs=0.03)


def test_a_page_asks_and_carries_no_more_for_more_images(signed_in, db):
    def cost(images):
        run = log_media(stored_run(), {n: {"frame": [picture(1)]} for n in range(images)})
        frame = f"/media-tracks/{run.media_tracks.get().pk}/frame"
        with CaptureQueriesContext(connection) as queries:
            size = sum(len(signed_in.get(url).content) for url in (f"/runs/{run.pk}/media", frame))
        return len(queries), size

    cost(1)
    (few_queries, few_bytes), (queries, size) = cost(3), cost(300)
    assert (queries, size < few_bytes + 50) == (few_queries, True)
