"""Truncated Quantile Critics: SAC whose critics learn quantiles, and drop the highest of them."""

from collections.abc import Iterator
from dataclasses import replace

from trainer.algorithms import sac
from trainer.algorithms.adapter import Range, Refusal, SpecView

_SAC = sac.ADAPTER
_DROPPED = "top_quantiles_to_drop_per_net"


def _check_settings(spec: SpecView) -> Iterator[Refusal]:
    quantiles, path = spec.effective("training.n_quantiles"), f"training.{_DROPPED}"
    rule = f"must be below n_quantiles, {quantiles}."
    if spec.effective(path) >= quantiles:
        yield Refusal(path, f"It {rule}", {path: quantiles - 1})
    for module, overrides in spec.module_overrides.items():
        if overrides.get(_DROPPED, 0) >= quantiles:
            message = f"{_DROPPED} of {module} {rule}"
            yield Refusal("rl_module.algorithm_config_overrides_per_module", message)


ADAPTER = replace(
    _SAC,
    name="TQC",
    summary="SAC with quantile critics, which overestimate less.",
    order=6,
    actions=("Box",),
    logs=_SAC.logs.replace("qf_twin_loss", ""),
    first=("n_critics", "n_quantiles", _DROPPED, *_SAC.first),
    allowed={
        **_SAC.allowed,
        "training.n_critics": Range(1, 100, whole=True),
        "training.n_quantiles": Range(1, 1000, whole=True),
    },
    refused={
        **_SAC.refused,
        "training.lr": "TQC has three rates. Use training.actor_lr, critic_lr and alpha_lr.",
    },
    ignored={**_SAC.ignored, "training.twin_q": "TQC has as many critics as n_critics says."},
    per_module=(*_SAC.per_module, _DROPPED),
    check_settings=_check_settings,
    check_actions=lambda spec, spaces: (),
    replaces=(),
    recognised_by=frozenset({"target_entropy", "n_quantiles"}),
)
