import pytest

from rlweb.metrics.pipeline import pipeline_of
from tests.builders import iteration, report, stored_run


@pytest.mark.parametrize(
    ("dropped", "idle", "side", "words"),
    [
        (0, 0.8, "sampling", "waits for data 80% of the time, so add env runners"),
        (40, 0.0, "learner", "40% of the sampled steps are dropped"),
        (0, 0.01, "learner", "hardly ever idle"),
        (40, 0.5, "neither", "make the queue longer"),
        (0, 0.2, "neither", "in balance"),
    ],
)
def test_the_verdict_is_on_the_latest_iterations(signed_in, dropped, idle, side, words):
    run = stored_run()
    for number in range(1, 11):
        lost = 100 * min(number, 5) + dropped * max(number - 5, 0)
        found = {"steps_sampled": 100 * number, "steps_queued": 100 * number, "steps_dropped": lost}
        found |= {"steps_trained": 100 * number - lost, "steps_discarded": 0, "steps_waiting": 0}
        found |= {"capacity": 3, "learner_idle_share": idle if number > 5 else 1}
        report(run, iteration(number, **{f"pipeline/{name}": each for name, each in found.items()}))
    assert pipeline_of(run).bottleneck == side
    assert words in signed_in.get(f"/runs/{run.pk}/pipeline").text
