import queue
import random

import pytest

from trainer.job.actors.pipeline import Pipeline
from trainer.queueing.queues import BEHIND, NUMBER, STEPS, DropOldest, Metered


def test_the_oldest_is_taken_first_and_dropped_first():
    waiting = DropOldest(3)
    for name in "abcde":
        waiting.put((name, {STEPS: 10}))
    batch, about = waiting.get()
    assert (batch, about[NUMBER], about[BEHIND]) == ("c", 3, 2)
    found = waiting.meter.read()
    fates = ("queued", "dropped", "trained", "waiting")
    assert [found[f"steps_{each}"] for each in fates] == [50, 20, 10, 20]
    assert found["depth"] == pytest.approx((1 + 2 + 3 + 3 + 3) / 5)


@pytest.mark.parametrize("seed", range(5))
def test_the_account_is_that_of_a_plain_list(seed):
    rng = random.Random(seed)
    waiting, model = DropOldest(size := rng.randint(1, 4)), []
    dropped = trained = 0
    for _ in range(300):
        if model and rng.random() < 0.4:
            assert waiting.get()[0] == model[0]
            trained += model.pop(0)
        else:
            model.append(steps := rng.randint(1, 999))
            waiting.put((steps, {STEPS: steps}))
            dropped += model.pop(0) if len(model) > size else 0
    found = waiting.meter.read()
    assert [found[f"steps_{each}"] for each in ("dropped", "trained", "waiting")] == [
        dropped,
        trained,
        sum(model),
    ]


@pytest.mark.parametrize(
    "made", [lambda: DropOldest(1), lambda: Metered(queue.LifoQueue(), 1, evicts=False)]
)
def test_the_signal_to_stop_is_not_counted_and_drops_nothing(made):
    waiting, signal = made(), object()
    waiting.put(("batch", {STEPS: 5}))
    waiting.put_nowait(signal)
    assert waiting.get() is signal
    found = waiting.meter.read()
    assert (found["batches_queued"], found["batches_dropped"]) == (1, 0)


def test_appos_own_buffer_drops_only_batches_that_it_never_gave_out():
    from ray.rllib.algorithms.appo.utils import CircularBuffer
    from ray.rllib.policy.sample_batch import SampleBatch

    waiting, seen = Metered(CircularBuffer(2, 2), 2, evicts=True), set()
    for number in range(1, 41):
        waiting.put((SampleBatch({"obs": [0]}), {STEPS: 1}))
        if number % 3 == 0:
            seen.add(waiting.get()[1][NUMBER])
    found = waiting.meter.read()
    assert found["batches_trained"] == len(seen)
    assert found["batches_dropped"] == len(set(range(1, 39)) - seen)


def test_what_waited_when_a_job_ended_counts_as_dropped_in_the_next():
    earlier = {"steps_queued": 100, "steps_trained": 70, "steps_dropped": 10, "steps_waiting": 20}
    found = Pipeline(earlier, 100).since_the_start({"steps_queued": 5, "steps_waiting": 5})
    assert [found[name] for name in earlier] == [105, 70, 30, 5]
