from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from rlweb.celery import app
from rlweb.cluster.models import Heartbeat
from tests.files import write_files


def test_healthz_fails_once_a_heartbeat_is_stale(client, two_cpus):
    assert client.get("/healthz").status_code == 200
    Heartbeat.objects.filter(part="ray").update(seen_at=timezone.now() - timedelta(minutes=1))
    response = client.get("/healthz")
    assert (response.status_code, response.json()["ray"]) == (503, False)


def test_the_page_says_what_to_do_about_each_part_that_is_down(signed_in, settings):
    page = signed_in.get("/health")
    down = [each.part for each in page.context["findings"] if not each.is_up]
    assert down == ["Broker", "Worker", "Ray"]
    assert "No Ray is running for this data folder." in page.text
    assert "Start it with <code>rlweb up</code>" in page.text
    write_files(settings.DATA_DIR, {"logs/worker.log": ""})
    assert "logs/worker.log" in signed_in.get("/health").text


@pytest.mark.parametrize(
    ("task", "work"),
    [
        ("rlweb.scheduler.tasks.reconcile", "rlweb.scheduler.reconciler.reconcile"),
        ("rlweb.sweeps.tasks.advance", "rlweb.sweeps.services.advance_all"),
        ("rlweb.alerts.tasks.review", "rlweb.alerts.services.review_live"),
    ],
)
def test_a_pass_that_keeps_failing_is_named_until_it_works(signed_in, two_cpus, task, work):
    app.loader.import_default_modules()
    with mock.patch(work, side_effect=OverflowError("Expression tree is <too> large\0")):
        app.tasks[task].apply()
        assert signed_in.get("/healthz").status_code == 200
        app.tasks[task].apply()
    app.tasks["rlweb.metrics.tasks.pack"].apply()
    response = signed_in.get("/healthz")
    assert (response.status_code, response.json()["worker"]) == (503, False)
    words = "has failed 2 times in a row, with OverflowError: Expression tree is &lt;too&gt; large"
    assert f"{task} {words}" in signed_in.get("/health").text

    with mock.patch(work, return_value=None):
        app.tasks[task].apply()
    assert signed_in.get("/healthz").status_code == 200
