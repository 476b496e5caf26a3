import hmac
import json

import pytest
from django.utils import timezone

from rlweb.alerts import tasks, webhooks
from rlweb.alerts.models import Delivery, Webhook
from tests.builders import iteration, report, stored_run
from tests.servers import serving
from trainer.report import events


@pytest.fixture
def receiver(db):
    def answer(path, headers, body):
        hook.got.append((headers, body))
        return (hook.statuses.pop(0) if hook.statuses else 200), b""

    with serving(answer) as url:
        hook = Webhook.objects.create(name="chat", url=url)
        hook.got, hook.statuses = [], []
        yield hook


def told(receiver):
    tasks.review(), tasks.deliver(), tasks.review(), tasks.deliver()
    return [json.loads(body) for _, body in receiver.got]


def test_a_finish_is_told_once_signed_and_with_its_name_as_text(receiver):
    report(stored_run("<!channel>"), events.Ended(state="finished", reason="Reached it."))
    (body,), ((headers, raw),) = told(receiver), receiver.got
    assert (body["event"], body["message"], body["run"]["name"]) == (
        "finished",
        "Reached it.",
        "<!channel>",
    )
    assert "<" not in body["text"]
    signed = headers["X-Rlweb-Timestamp"].encode() + b"." + raw
    expected = hmac.new(receiver.secret.encode(), signed, "sha256").hexdigest()
    assert headers["X-Rlweb-Signature"] == f"sha256={expected}"


def test_a_warning_and_a_failure_are_told_but_not_a_stop_or_a_death_that_is_retried(receiver):
    run = report(stored_run(), iteration(1), iteration(2), iteration(3))
    report(stored_run(), events.Ended(state="stopped"))
    report(stored_run(), events.Ended(state="failed", may_retry=True))
    assert [each["kind"] for each in told(receiver)] == ["no-episodes"]
    report(run, iteration(4), events.Ended(state="failed"))
    assert [each["event"] for each in told(receiver)] == ["warning", "failed"]


def test_only_the_chosen_events_are_told(receiver):
    Webhook.objects.update(on_finished=False)
    for state in ("finished", "failed"):
        report(stored_run(), events.Ended(state=state))
    assert [each["event"] for each in told(receiver)] == ["failed"]


@pytest.mark.parametrize(("refusals", "attempts", "is_delivered"), [(2, 3, True), (99, 9, False)])
def test_a_delivery_is_retried_under_one_id_and_in_the_end_given_up(
    receiver, refusals, attempts, is_delivered
):
    receiver.statuses = [500, 302, *[404] * 99][:refusals]
    webhooks.send_a_test(receiver)
    assert len(told(receiver)) == 1  # The next attempt is not due yet.
    while Delivery.objects.exclude(due_at=None).update(due_at=timezone.now()):
        tasks.deliver()
    delivery = Delivery.objects.get()
    assert (len(receiver.got), delivery.is_delivered) == (attempts, is_delivered)
    assert {headers["X-Rlweb-Delivery"] for headers, _ in receiver.got} == {str(delivery.pk)}


def test_an_administrator_sets_one_up_and_a_bad_address_is_refused(signed_in):
    form = {"name": "chat", "secret": "s", "url": "file:///etc/passwd"}
    assert "begins with http" in signed_in.post("/admin/alerts/webhook/add/", form).text
    signed_in.post("/admin/alerts/webhook/add/", form | {"url": "http://chat:8065/hooks/x"})
    action = {"action": "send_a_test", "_selected_action": Webhook.objects.get().pk}
    signed_in.post("/admin/alerts/webhook/", action)
    assert Delivery.objects.get().subject in signed_in.get("/admin/alerts/delivery/").text
