import math

import pytest

from rlweb.accounts.services import first_administrator
from rlweb.runs.services import actions
from rlweb.scheduler import event_handlers
from tests.builders import episode, iteration, stored_run, strict_json
from trainer.report import calls, events

TOKEN = "t" * 32


def claim(client, job, token=TOKEN, ticket=None):
    body = {"submission_id": job.submission_id, "ticket": ticket or event_handlers.ticket_of(job)}
    return client.post("/api/v1/ingest/claim", body | {"token": token}, "application/json")


def send(client, first, *happened, token=TOKEN):
    body = calls.Batch(first=first, events=list(happened)).model_dump_json()
    strict_json(body)
    headers = {"Authorization": f"Bearer {token}"}
    return client.post("/api/v1/ingest", body, "application/json", headers=headers)


@pytest.fixture
def run(db, client):
    run = stored_run()
    assert claim(client, run.job).json()["spec"] == run.spec
    return run


def test_a_ticket_serves_one_token_only(client, run):
    assert claim(client, run.job).status_code == 200
    assert claim(client, run.job, token="u" * 32).status_code == 403
    assert claim(client, stored_run().job, token="u" * 32, ticket="wrong").status_code == 403


def test_a_jobs_token_reports_and_does_nothing_else(client, run):
    assert send(client, 1, token="u" * 32).status_code == 401
    assert (
        client.get("/api/v1/runs", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 401
    )


def test_each_event_is_stored_once_whatever_the_order_of_batches(client, run):
    played = events.Episodes(iteration=1, episodes=[episode(), episode()])
    first, second, third = iteration(1, loss=1), iteration(2, loss=2), iteration(3, loss=3)
    batches = [(4, third), (1, played, first), (1, played, first), (2, first, second), (4, third)]
    assert [send(client, *batch).json()["stored"] for batch in batches] == [0, 2, 2, 3, 4]
    run.refresh_from_db()
    assert (run.iteration, run.episodes.count(), run.job.rows.count()) == (3, 2, 3)


def test_a_stop_comes_back_in_the_receipt(client, run):
    assert send(client, 1).json()["commands"] == []
    actions.stop(run, first_administrator())
    assert send(client, 1).json()["commands"] == ["stop"]
    send(client, 1, events.Ended(state="stopped"))
    run.refresh_from_db()
    assert (run.state, run.reason) == ("stopped", "Stopped by admin.")


def test_returns_that_are_not_finite_are_stored_and_break_nothing(client, run, admin):
    totals = [math.nan, math.inf, -math.inf, 2.0]
    played = events.Episodes(iteration=1, episodes=[episode(total) for total in totals])
    send(client, 1, played, *(iteration(n + 1, return_mean=t) for n, t in enumerate(totals[::-1])))
    stored = [each.total_return for each in run.episodes.order_by("number")]
    assert stored == pytest.approx(totals, nan_ok=True)

    client.force_login(admin)
    episodes = strict_json(client.get(f"/api/v1/runs/{run.pk}/episodes").text)["results"]
    assert [each["return"] for each in episodes] == [None, None, None, 2]
    assert strict_json(client.get(f"/api/v1/runs/{run.pk}").text)["best_return"] == 2
    assert len(strict_json(client.get(f"/runs/{run.pk}/episodes/dots").text)["episodes"]) == 4
    assert [client.get(page).status_code for page in ("/", f"/runs/{run.pk}")] == [200, 200]
    assert "NaN" in client.get(f"/runs/{run.pk}/episodes").text


def test_a_malformed_event_is_refused_by_name_and_nothing_of_its_batch_is_stored(client, run):
    body = {"first": 1, "events": [{"kind": "log", "text": "x"}, {"kind": "iteration"}]}
    headers = {"Authorization": f"Bearer {TOKEN}"}
    response = client.post("/api/v1/ingest", body, "application/json", headers=headers)
    assert "events.1.iteration.env_steps" in response.json()["errors"]
    assert send(client, 1, iteration(2), iteration(1)).status_code == 409
    assert send(client, 1).json()["stored"] == 0


@pytest.mark.parametrize(("episodes", "most"), [(0, 12), (50, 17)])
def test_a_usual_report_takes_few_queries(
    client, run, django_assert_max_num_queries, episodes, most
):
    """A field that the selectors do not name would be read by a query of its own."""

    def report(number):
        played = events.Episodes(iteration=number, episodes=[episode()] * episodes)
        metrics = {f"metric {index}": index for index in range(100)}
        return send(client, 2 * number - 1, played, iteration(number, metrics))

    report(1)
    with django_assert_max_num_queries(most):
        assert report(2).json()["stored"] == 4
