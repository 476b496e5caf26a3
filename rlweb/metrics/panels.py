"""Which charts a run's page shows without being asked."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from rlweb.metrics.published import Published, published_for
from rlweb.runs.models import Run
from rlweb.runs.selectors.scores import headline_of
from trainer.diagnostics.names import RANDOM_RETURN
from trainer.envs.reward_terms import REST
from trainer.spec.opponents import WIN_RATE
from trainer.spec.validation.metrics import logged_by_own_code

MAX_OWN = 9
"""Charts of what the user's code logs. The rest are found by search."""
MAX_INFO = 3
MAX_TERM_MODULES = 4
_TERM_MEAN = "reward_term_mean/"
_LOSS = r"(?:learners|info/learner)/(?!__all)([^/]+)/(?:learner_stats/)?(\w+_loss|entropy)"


@dataclass(frozen=True)
class Line:
    metric: str
    label: str
    module: str = ""
    is_baseline: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    note: str
    lines: list[Line]
    dots: str = ""
    """The episodes' field to draw beneath the lines."""
    is_large: bool = False
    published: Published | None = None
    """A figure to draw as a level line."""
    names_lines: bool = False
    """It has a legend even for one line."""


def panels_of(run: Run, names: Collection[str]) -> list[Panel]:
    spec = run.parsed_spec
    window = f"last {spec.get('reporting.metrics_num_episodes_for_smoothing', 100):,} episodes"
    summed = "Sum over agents. " if spec.is_multi_agent else ""
    returns = [Line("return_mean", "training"), Line("evaluation_return_mean", "evaluation")]
    if run.is_launched and spec.is_offline:  # It plays only to evaluate, so its means are of that.
        window = window.replace("episodes", "evaluation episodes")
        returns = [Line("return_mean", "moving mean"), Line(returns[1].metric, "each evaluation")]
    if not run.is_zero_sum and "return_mean" in names:
        returns.append(Line(RANDOM_RETURN, "random play", is_baseline=True))
    modules = run.modules
    if not run.has_episodes:
        window = "episodes that RLlib averaged"
    if not run.is_launched:
        modules = sorted(
            name.partition("/")[2] for name in names if name.startswith("module_return_mean/")
        )
    panels = [
        Panel(
            "Return",
            f"{summed}Line: mean of the {window}.",
            returns,
            dots="return",
            published=published_for(run),
        ),
        Panel(
            "Episode length",
            f"Line: mean of the {window}.",
            [Line("length_mean", returns[0].label)],
            "length",
        ),
        Panel(
            "Return per module",
            f"Mean over the module's agents, and over its {window}.",
            [Line(f"module_return_mean/{module}", module, module) for module in modules],
        ),
    ]
    if self_play := spec.self_play:
        rivals = (self_play.against, *self_play.snapshots)
        pool_note = (
            f"Of {self_play.module}, since its last snapshot. "
            f"A new one is taken above {self_play.threshold:g}."
        )
        panels[:0] = [
            Panel(
                "Win rate against the pool",
                pool_note,
                [Line("self_play/win_rate", "")],
                is_large=True,
            ),
            Panel(
                "Win rate against each opponent",
                f"Over the last {self_play.games:,} episodes with that opponent.",
                [Line(f"self_play/win_rate_against/{rival}", rival, rival) for rival in rivals],
                is_large=True,
            ),
        ]
    if run.is_zero_sum:
        note = f"Draws do not count as wins. Over the {window}."
        panels.insert(0, Panel(headline_of(run).label, note, [Line(WIN_RATE, "")], is_large=True))
    panels += _term_panels(run, names, window)
    terms = {name for name in names if name.startswith(_TERM_MEAN)}
    infos = sorted(name for name in names if name.startswith("info_mean/"))
    # A term's value at an episode's last step says little beside its sum.
    infos = [i for i in infos if not any(t.endswith(i.removeprefix("info_mean")) for t in terms)]
    for name in infos[:MAX_INFO]:
        panels.append(
            Panel(
                name, f"From each episode's last info dict. Mean of the {window}.", [Line(name, "")]
            )
        )
    own = sorted(logged_by_own_code(names, spec), key=lambda name: (name.count("/"), name))
    panels += [Panel(name, "Logged by your code.", [Line(name, "")]) for name in own[:MAX_OWN]]
    losses = defaultdict(list)
    for name in sorted(names):
        if found := re.fullmatch(_LOSS, name):
            module, loss = found.groups()
            losses[loss].append(Line(name, module, module if spec.is_multi_agent else ""))
    losses.pop("mean_kl_loss", None)
    for loss in sorted(losses, key=lambda loss: (loss != "total_loss", loss == "entropy", loss)):
        panels.append(Panel(loss, "", losses[loss]))
    panels.append(Panel("Throughput", "Env steps per second.", [Line("env_steps_per_second", "")]))
    if not run.has_episodes:
        panels = [replace(panel, dots="", is_large=bool(panel.dots)) for panel in panels]
    return _logged(panels, names)


def _term_panels(run: Run, names: Collection[str], window: str) -> list[Panel]:
    """Returns the charts of the reward's terms: one pair, or a pair for each of a few modules."""
    spec = run.parsed_spec
    found = [name.removeprefix(_TERM_MEAN) for name in names if name.startswith(_TERM_MEAN)]
    by_module = defaultdict(list)
    for path in sorted(found, key=lambda path: (path.rpartition("/")[2] == REST, path)):
        module, _, term = path.partition("/")
        if f"module_return_mean/{module}" not in names:
            module, term = "", path
        by_module[module].append((path, term))
    trained_first = sorted(by_module, key=lambda module: module not in spec.trained)
    panels = []
    for module in trained_first[:MAX_TERM_MODULES]:
        terms, of = by_module[module], f" of {module}" if module else ""
        has_rest = any(term == REST for _, term in terms)
        rest = f" “{REST}” is the part of the reward that they leave over." if has_rest else ""
        panels += [
            Panel(
                f"Reward terms{of}: shares",
                f"Each term's size, as a share of all terms' sizes, over the {window}.{rest}",
                [Line(f"reward_term_share/{path}", term) for path, term in terms],
                is_large=True,
                names_lines=True,
            ),
            Panel(
                f"Reward terms{of}: sums",
                f"Each term's sum over an agent's episode. Mean of the {window}.",
                [Line(f"{_TERM_MEAN}{path}", term) for path, term in terms],
                is_large=True,
                names_lines=True,
            ),
        ]
    return panels


def pipeline_panels(names: Collection[str]) -> list[Panel]:
    def panel(title: str, note: str, **lines: str) -> Panel:
        return Panel(
            title, note, [Line(f"pipeline/{name}", label) for name, label in lines.items()]
        )

    fates = {f"steps_{fate}": fate for fate in ("sampled", "trained", "dropped", "discarded")}
    panels = [
        panel("Steps", "Since the start.", **fates),
        panel(
            "Queue depth",
            "Batches in the queue when a new one arrives.",
            depth="depth",
            capacity="capacity",
        ),
        panel(
            "Learner's idle share",
            "The share of time that it waits for a batch.",
            learner_idle_share="",
        ),
        panel("Time in the queue", "Mean seconds that a batch waits.", batch_age_s=""),
        panel("Policy lag", "Updates between sampling a step and training on it.", policy_lag=""),
    ]
    return _logged(panels, names)


def _logged(panels: list[Panel], names: Collection[str]) -> list[Panel]:
    return [
        replace(panel, lines=lines)
        for panel in panels
        if (lines := [line for line in panel.lines if line.metric in names])
    ]
