"""Writes, signs and sends deliveries."""

import hmac
import html
import json
import secrets
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from rlweb.alerts.models import Delivery, Webhook
from rlweb.runs.models import Run
from rlweb.runs.selectors import scores
from rlweb.scripts.models import Script
from rlweb.web.rest import finite
from trainer.report.sessions import session_for

TIMEOUT_S = 4
AT_ONCE = 16
RETRY_AFTER_S = (5, 30, 120, 600, 1800, 3600, 4 * 3600, 12 * 3600)
KEPT_FOR = timedelta(days=30)


def tell(run: Run, event: str, subject: str, message: str, **more: str) -> None:
    """Queues a delivery to each webhook that wants the event: finished, failed or warning."""
    url = settings.PUBLIC_URL + run.get_absolute_url()
    what = "has a warning" if event == "warning" else f"has {event}"
    headline = scores.headline_of(run)
    win_rate = f" {headline.label}: {headline.text}." if headline.is_win_rate else ""
    text = f"Run {run.pk}, {run.name}, {what}. {message}{win_rate} {url}"
    body = {
        "event": event,
        **more,
        "message": message,
        # A chat would take <!channel> in a run's name for a command.
        "text": html.escape(text, quote=False),
        "run": {
            **{name: getattr(run, name) for name in ("id", "name", "iteration", "env_steps")},
            "return_mean": finite(run.return_mean),
            "zero_sum": run.is_zero_sum,
            "win_rate": run.win_rate,
            "url": url,
        },
    }
    _queue(run.project_id, event, subject, body)


def tell_of_script(script: Script) -> None:
    """Queues a delivery to each webhook that wants to know of runs that end as the script has."""
    job, url = script.job, settings.PUBLIC_URL + script.get_absolute_url()
    text = f"Script {script.pk}, {script.name}, has {job.state}. {job.reason} {url}"
    body = {
        "event": f"script_{job.state}",
        "message": job.reason,
        "text": html.escape(text, quote=False),
        "script": {"id": script.pk, "name": script.name, "url": url},
    }
    _queue(script.project_id, job.state, f"job {job.pk} {job.state}", body)


def _queue(project: int, event: str, subject: str, body: Mapping[str, object]) -> None:
    subscribed = Webhook.objects.filter(
        Q(project=None) | Q(project=project), **{f"on_{event}": True}
    )
    Delivery.objects.bulk_create(
        (
            Delivery(webhook=webhook, subject=subject, body=json.dumps(body))
            for webhook in subscribed
        ),
        ignore_conflicts=True,
    )


def send_a_test(webhook: Webhook) -> None:
    body = json.dumps({"event": "test", "text": "This is a test from rlweb."})
    Delivery.objects.create(webhook=webhook, subject=f"test {secrets.token_hex(4)}", body=body)


def deliver_due() -> None:
    due = Delivery.objects.filter(due_at__lte=timezone.now()).select_related("webhook")
    claimed = [delivery for delivery in due.order_by("due_at")[:AT_ONCE] if _claim(delivery)]
    if not claimed:
        return
    pool = ThreadPoolExecutor(AT_ONCE)
    answers = [pool.submit(_post, delivery) for delivery in claimed]
    wait(answers, TIMEOUT_S + 1)  # A receiver that answers by the byte must not hold the worker.
    pool.shutdown(wait=False)
    for delivery, answer in zip(claimed, answers, strict=True):
        is_taken, outcome = answer.result() if answer.done() else (False, "No answer in time")
        done = {"is_delivered": True, "due_at": None} if is_taken else {}
        Delivery.objects.filter(pk=delivery.pk).update(outcome=outcome, **done)
    Delivery.objects.filter(created_at__lt=timezone.now() - KEPT_FOR, due_at=None).delete()


def _claim(delivery: Delivery) -> bool:
    """Claims a delivery for this worker, and returns whether that worked.

    The next attempt is set first, so that one follows even if this worker dies.
    """
    waits = RETRY_AFTER_S[delivery.attempts :]
    again = timezone.now() + timedelta(seconds=TIMEOUT_S + waits[0]) if waits else None
    untaken = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts)
    return bool(untaken.update(attempts=delivery.attempts + 1, due_at=again))


def _post(delivery: Delivery) -> tuple[bool, str]:
    now = str(int(time.time()))
    key = delivery.webhook.secret.encode()
    signature = hmac.new(key, f"{now}.{delivery.body}".encode(), "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "X-Rlweb-Delivery": str(delivery.pk),
        "X-Rlweb-Timestamp": now,
        "X-Rlweb-Signature": f"sha256={signature}",
    }
    try:
        with (
            session_for(delivery.webhook.url, through_proxy=True) as session,
            session.post(
                delivery.webhook.url,
                delivery.body.encode(),
                headers=headers,
                timeout=TIMEOUT_S,
                allow_redirects=False,
                stream=True,
            ) as response,
        ):
            return response.status_code // 100 == 2, f"HTTP {response.status_code}"
    except (OSError, ValueError) as error:
        return False, type(error).__name__  # Its message would repeat the URL, often a secret.
