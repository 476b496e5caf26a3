import math
import re

import pytest

from rlweb.runs.models import Run
from tests.builders import episode, iteration, report, stored_run
from tests.markup import condensed
from tests.trash.removing import remove_deleted_runs
from trainer.report import events

MARKUP = "<img src=x onerror=alert(1)>"


def listed(client, query=""):
    return re.findall(r'<a id="run-\d+"[^>]*>(.*?)</a>', client.get(f"/?{query}").text)


def test_no_runs_differs_from_no_match(signed_in):
    assert "No runs yet" in signed_in.get("/").text
    stored_run()
    assert "No run matches" in signed_in.get("/?q=zebra").text


def test_the_list_is_searched_and_sorted_by_number_with_no_return_last(signed_in):
    for name, best in [("tiny", 1.119e-13), ("none", math.nan), ("huge loss", -467075626.89)]:
        report(stored_run(name), iteration(1, return_mean=best))
    assert listed(signed_in, "sort=-best_return") == ["tiny", "huge loss", "none"]
    assert listed(signed_in, "sort=best_return") == ["huge loss", "tiny", "none"]
    assert listed(signed_in, "q=LOSS+ppo") == ["huge loss"]
    texts = re.findall(">([^<>]+)<", condensed(signed_in.get("/").text))
    assert {"1.119e-13", "-4.671e+08"} <= set(texts)


def test_the_list_takes_the_same_few_queries_for_any_number_of_runs(
    signed_in, django_assert_max_num_queries
):
    stored_run()
    with django_assert_max_num_queries(16) as for_one:
        assert len(listed(signed_in)) == 1
    most = len(for_one)
    for number in range(29):
        stored_run(f"run {number}")
    with django_assert_max_num_queries(most):
        assert len(listed(signed_in)) == 30


def test_a_sparkline_stays_short_and_ends_at_the_latest_return(db):
    run = report(stored_run(), *(iteration(n, return_mean=n) for n in range(1, 300)))
    assert 32 <= len(run.sparkline) <= 64
    assert run.sparkline == sorted(run.sparkline)
    assert run.sparkline[-1] == run.best_return == 299


def test_progress_and_time_left_follow_the_nearest_budget(signed_in):
    run = stored_run(top={"stop": {"env_steps": 4000, "iterations": 100}})
    report(run, iteration(10))
    page = signed_in.get(f"/runs/{run.pk}").text
    assert 'value="25.0"' in page
    assert "About 30 s left" in page


def test_the_status_is_sent_only_when_it_has_changed(signed_in, two_cpus):
    run = stored_run()
    url = f"/runs/{run.pk}/status?cursor={signed_in.get(f'/runs/{run.pk}').context['cursor']}"
    assert signed_in.get(url).status_code == 204
    report(run, iteration(1))
    assert signed_in.get(url).status_code == 200


@pytest.mark.parametrize(
    "page", ["/", "/runs/{}", "/runs/{}/episodes", "/admin/runs/run/", "/admin/runs/run/{}/delete/"]
)
def test_names_stay_text(signed_in, page):
    run = report(
        stored_run(MARKUP),
        events.Episodes(iteration=1, episodes=[episode(agents=[(MARKUP, MARKUP, 1)])]),
        events.Ended(state="failed", reason=MARKUP, traceback=MARKUP),
    )
    text = signed_in.get(page.format(run.pk)).text
    assert "&lt;img src=x" in text
    assert MARKUP not in text


def act(client, action, *runs, **more):
    chosen = {"action": action, "_selected_action": [run.pk for run in runs]}
    return client.post("/admin/runs/run/", chosen | more, follow=True)


def test_the_admin_panel_stops_runs_through_the_service(signed_in):
    live, over = stored_run(), stored_run(state="finished")
    act(signed_in, "stop_selected", live, over)
    assert [run.job.state for run in (live, over)] == ["stopping", "finished"]
    assert live.job.kill_at


def test_the_admin_panel_deletes_only_ended_runs_and_their_files(
    signed_in, settings, django_capture_on_commit_callbacks
):
    live, over = stored_run("live"), stored_run(state="finished")
    report(over, events.Episodes(iteration=1, episodes=[episode()]), iteration(1, loss=1))
    (settings.DATA_DIR / over.folder).mkdir(parents=True)
    assert "Stop it first" in act(signed_in, "delete_selected", live, over, post="yes").text
    with django_capture_on_commit_callbacks(execute=True):
        act(signed_in, "delete_selected", over, post="yes")
        remove_deleted_runs()
    assert list(Run.objects.all()) == [live]
    assert not (settings.DATA_DIR / over.folder).exists()


def test_the_admin_panel_filters_and_searches(signed_in):
    stored_run("alpha"), stored_run("alpha two", state="failed"), stored_run("beta")
    found = signed_in.get("/admin/runs/run/?q=alpha&state__exact=running").context["cl"]
    assert [run.name for run in found.result_list] == ["alpha"]
