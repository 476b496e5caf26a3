"""Runs that have logged what a sound or a spoilt one would."""

from rlweb.accounts.services import first_administrator
from rlweb.runs.services import actions, lifecycle
from tests.builders import STARTED, episode, iteration, report, spec
from trainer.report import events
from trainer.spec.fields.catalog import settings_of
from trainer.spec.paths import spec_from

SOUND = {
    "entropy_share": 0.6,
    "kl": 0.01,
    "clipped_share": 0.1,
    "explained_variance": 0.7,
    "value_clipped_share": 0,
    "relative_step": 0.005,
    "observation_max": 3,
    "observation_spread": 3,
    "input_max": 3,
    "reward_min": 0,
    "reward_max": 1,
    "value_target_min": 0,
    "value_target_max": 50,
    "dormant_share": 0.2,
}
RANDOM_PLAY = {
    "random_play/return_mean": 22,
    "random_play/return_std": 12,
    "random_play/episodes": 50,
}
RISING = [20 + 10 * number for number in range(30)]
FLAT = [21, 23] * 15


def launched(data=None):
    data = (data or spec()) | {"name": "pole"}
    data.setdefault("stop", {"iterations": 100})
    run = actions.launch(first_administrator(), data)[0]
    paths = (path for path, setting in settings_of(run.algorithm).items() if not setting.ignored)
    values = {path: run.parsed_spec.effective(path) for path in paths if path.startswith("tr")}
    values["rl_module.model_config.fcnet_use_layernorm"] = False
    lifecycle.move(run.job, ["queued"], "starting")
    return report(run, STARTED.model_copy(update=spec_from(values)))


def logging(run, returns=RISING, logged=None, modules=("default_policy",), **statistics):
    """A statistic or a logged metric is one number, or a list with one for each iteration."""
    metrics = {
        f"diagnostics/{module}/{name}": value
        for module in modules
        for name, value in (SOUND | statistics).items()
        if value is not None
    }
    metrics |= RANDOM_PLAY | {"length_mean": 10, "return_mean": returns}
    metrics |= {"env_runners/episode_return_min": 8, "env_runners/episode_return_max": 40}
    metrics |= logged or {}
    rows = (
        {name: value[row] if isinstance(value, list) else value for name, value in metrics.items()}
        for row in range(len(returns))
    )
    first = run.iteration + 1
    played = events.Episodes(iteration=first, episodes=[episode()])
    return report(run, played, *(iteration(n, row) for n, row in enumerate(rows, start=first)))
