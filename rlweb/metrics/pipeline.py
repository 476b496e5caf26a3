"""What became of a run's sampled steps, and which side holds the other up."""

from dataclasses import dataclass

import numpy as np

from rlweb.metrics.selectors import series_of
from rlweb.runs.models import Run
from trainer.spec.model import Spec

LATEST = 5
"""The iterations that the means and the verdict are over."""
_TOTALS = ("sampled", "discarded", "queued", "dropped", "trained", "waiting")
_MEANS = ("depth", "batch_age_s", "policy_lag", "learner_idle_share")
_IDLE = 0.3
_BUSY = 0.1
_LOST = 0.02


@dataclass(frozen=True)
class Pipeline:
    steps: dict[str, int]
    """Since the start of the run. Queued is dropped + trained + waiting."""
    capacity: int
    depth: float | None
    batch_age_s: float | None
    policy_lag: float | None
    learner_idle_share: float | None
    lost_share: float
    """Of the steps sampled lately, those that were discarded or dropped."""
    bottleneck: str
    """`learner`, `sampling` or `neither`; empty until a batch has been trained on."""
    verdict: str


def pipeline_of(run: Run) -> Pipeline | None:
    names = [*(f"steps_{name}" for name in _TOTALS), *_MEANS, "capacity"]
    found = series_of(run, [f"pipeline/{name}" for name in names], "iteration")
    series = {name: found[f"pipeline/{name}"] for name in names}
    iterations, capacities = series["capacity"]
    if not len(iterations):
        return None
    since = iterations[-LATEST:][0]
    means = {}
    for name in _MEANS:
        x, y = series[name]
        means[name] = _mean(y[x >= since])
    totals = {name: np.append(0, series[f"steps_{name}"][1]) for name in _TOTALS}
    lately = {name: total[-1] - total[-LATEST - 1 :][0] for name, total in totals.items()}
    lost = min(float(lately["discarded"] + lately["dropped"]) / max(lately["sampled"], 1), 1)
    steps = {name: int(total[-1]) for name, total in totals.items()}
    steps["on_the_way"] = max(steps["sampled"] - steps["discarded"] - steps["queued"], 0)
    side = ""
    verdict = "No batch has reached the learner yet."
    if steps["trained"]:
        side, verdict = _verdict(run.parsed_spec, lost, means["learner_idle_share"] or 0)
    return Pipeline(
        steps, int(capacities[-1]), **means, lost_share=lost, bottleneck=side, verdict=verdict
    )


def _mean(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None


def _verdict(spec: Spec, lost: float, idle: float) -> tuple[str, str]:
    loses = f"{lost:.0%} of the sampled steps are dropped"
    waits = f"waits for data {idle:.0%} of the time"
    if idle >= _IDLE and lost >= _LOST:
        return (
            "neither",
            f"Data comes in bursts: {loses}, yet the learner {waits}, so make the queue longer.",
        )
    if idle >= _IDLE:
        if spec.is_external:
            more = "run more clients, or batch their calls"
        else:
            more = "add env runners or raise num_envs_per_env_runner"
        return "sampling", f"Sampling is the bottleneck: the learner {waits}, so {more}."
    if lost >= _LOST or idle < _BUSY:
        evidence = loses if lost >= _LOST else "it is hardly ever idle"
        return (
            "learner",
            f"The learner is the bottleneck: {evidence}, so {_advice_for_a_slow_learner(spec)}.",
        )
    return (
        "neither",
        f"The two sides are in balance: next to nothing is dropped, and the learner {waits}.",
    )


def _advice_for_a_slow_learner(spec: Spec) -> str:
    if spec.effective("training.replay_buffer_config.type"):
        return "raise rollout_fragment_length, to make fewer updates for each step"
    quicker = (
        "lower num_epochs" if spec.effective("training.num_epochs") > 1 else "shrink the network"
    )
    return (
        f"give it a GPU, {quicker}, or use fewer {'clients' if spec.is_external else 'env runners'}"
    )
