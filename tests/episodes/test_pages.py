import re

from rlweb.episodes import selectors
from tests.builders import episode, report, stored_run
from trainer.report import events


def test_dots_are_thinned_but_keep_the_best_and_the_worst(db):
    totals = [{1234: 900.0, 2346: -900.0}.get(number, 1.0) for number in range(1, 4001)]
    run = report(stored_run(), events.Episodes(iteration=1, episodes=list(map(episode, totals))))
    sample = selectors.sample_of(run)
    assert len(sample.rows) <= selectors.MAX_DOTS
    assert {900, -900} <= {paid for _, _, paid, _, _ in sample.rows}


def test_the_table_pages_back_through_every_episode(signed_in):
    run = report(stored_run(), events.Episodes(iteration=1, episodes=[episode()] * 30))
    url, seen = f"/runs/{run.pk}/episodes/latest", []
    while url:
        page = signed_in.get(url)
        seen += [each.number for each in page.context["episodes"]]
        url = next(iter(re.findall(r'id="older-episodes" hx-get="(.*?)"', page.text)), None)
    assert seen == list(range(30, 0, -1))
