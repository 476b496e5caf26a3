"""With the longest names that rlweb takes, no page is wider than its window."""

import pytest
from playwright.sync_api import TimeoutError as Timeout
from playwright.sync_api import expect

from rlweb.accounts.models import Project, Token, User
from rlweb.comparing.models import SavedView
from rlweb.experiments.models import SavedPreset
from rlweb.runs.models import Job, Run
from rlweb.runs.services import labels
from rlweb.sweeps.models import Sweep
from tests.accounts import world as worlds
from tests.browser.test_replays import recorded
from tests.builders import DUEL, episode, iteration, report, stored_run
from trainer.report import events

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]
WIDTHS = (1280, 390)
EXCESS = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
IS_IN_VIEW = """(element) => {
  const box = element.getBoundingClientRect();
  const at = (x) => element.contains(document.elementFromPoint(x, box.top + box.height / 2));
  return at(box.left + 4) && at(box.right - 4);
}"""

IS_WITHIN = """([element, width]) => {
  const { left, right } = element.getBoundingClientRect();
  return 0 <= left && left < right && right <= width;
}"""


def longest(model, field="name"):
    return ("learning_rate_sweep_" * 20)[: model._meta.get_field(field).max_length]


@pytest.fixture
def world(admin):
    world = worlds.build()
    for model in (Run, Sweep, SavedPreset, SavedView):
        model.objects.update(name=longest(model))
    Project.objects.filter(pk=world.project.pk).update(name=longest(Project))
    Token.objects.update(name=longest(Token), user=admin)
    User.objects.filter(pk=world.member.pk).update(username=longest(User, "username"))
    Job.objects.filter(pk=world.check.job_id).update(state="running")
    world.replay.delete()  # Its files are no trace and no video.
    recorded(world.recording)
    world.run.refresh_from_db()
    labels.describe(world.run, "x" * 300, f"baseline, {'t' * 40}", False)
    name = "module_" * 12
    played = episode(agents=[(f"a{name}", name, 1), ("b", "y", 0), ("c", "y", 2)])
    world.duel = stored_run(longest(Run), top=DUEL, env=longest(Run, "env"))
    report(world.duel, events.Episodes(iteration=1, episodes=[played]), iteration(1))
    return world


def test_no_page_is_wider_than_the_window(world, browser_page):
    page, run, duel = browser_page, world.run.pk, world.duel.pk
    paths = f"""/ /sweeps /sweeps/{world.sweep.pk} /compare?run={run}&run={duel} /cluster /health
        /runs/import /runs/new /runs/new/edit?run={run} /diff?a=run-{run}&b=run-{duel} /code
        /code/{worlds.HUSH}-code /account /projects /projects/{world.project.pk}
        /datasets
        /runs/{run} /runs/{run}/resume /runs/{run}/replays /checkpoints/{world.checkpoint.pk}
        /runs/{run}/checkpoints /runs/{run}/config /runs/{run}/log /runs/{run}/diagnosis
        /runs/{duel} /runs/{duel}/change /runs/{duel}/episodes /runs/{duel}/matchups
        /scripts /scripts/{world.script.pk} /scripts/{world.script.pk}/again
        /episodes/{world.duel.episodes.get().pk}"""
    too_wide = {}
    for path in paths.split():
        assert page.goto(path).ok, path
        page.wait_for_function("() => !document.querySelector('[hx-trigger=load]')")
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            try:  # Charts follow the window a moment later.
                page.wait_for_function(f"() => {EXCESS} <= 0", timeout=10_000)
            except Timeout:
                too_wide[path, width] = page.evaluate(EXCESS)
    assert not too_wide, str(too_wide)


def test_a_long_name_leaves_its_tags_in_view(world, browser_page):
    browser_page.goto("/")
    tags = browser_page.locator(f"tr:has(#run-{world.run.pk}) .tag")
    expect(tags).to_have_count(2)
    for width in WIDTHS:
        browser_page.set_viewport_size({"width": width, "height": 1200})
        assert [tag.evaluate(IS_IN_VIEW) for tag in tags.all()] == [True, True], width


def test_the_saved_views_box_lies_within_the_window(world, browser_page):
    for path in ("/", f"/compare?run={world.run.pk}"):
        browser_page.goto(path)
        browser_page.locator("#views summary").click()
        for width in (*WIDTHS, 700):
            browser_page.set_viewport_size({"width": width, "height": 800})
            for part in browser_page.locator("#views .menu-items, #views :is(a, button)").all():
                # The menu moves a moment after the window does.
                browser_page.wait_for_function(IS_WITHIN, arg=[part.element_handle(), width])


def test_tags_are_set_apart_by_a_space(world, browser_page):
    """The formatter drops the whitespace inside a short loop."""
    for path, holder in (("/", "td.name"), (f"/runs/{world.run.pk}", "#labels summary")):
        browser_page.goto(path)
        text = browser_page.locator(holder, has_text="baseline").inner_text()
        assert f"baseline {'t' * 40}" in text, path
