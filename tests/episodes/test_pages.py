from rlweb.episodes import selectors
from tests.builders import episode, report, stored_run
from trainer.report import events


def test_dots_are_thinned_but_keep_the_best_and_the_worst(db):
    totals = [{1234: 900.0, 2346: -900.0}.get(number, 1.0) for number in range(1, 4001)]
    run = report(stored_run(), events.Episodes(iteration=1, episodes=list(map(episode, totals))))
    sample = selectors.sample_of(run)
    assert len(sample.rows) <= selectors.MAX_DOTS
    assert {900, -900} <= {paid for _, _, paid, _, _ in sample.rows}
