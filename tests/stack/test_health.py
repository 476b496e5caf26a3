from datetime import timedelta

from django.utils import timezone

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
    assert "Start it with `rlweb up`" in page.text
    write_files(settings.DATA_DIR, {"logs/worker.log": ""})
    assert "logs/worker.log" in signed_in.get("/health").text
