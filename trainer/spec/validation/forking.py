"""Holds a fork's spec against its checkpoint: a change either takes effect, or is refused."""

import re
from collections.abc import Sequence

from trainer.envs.agents import Agent
from trainer.spec.blocks.code import ALGORITHM
from trainer.spec.differences import differences
from trainer.spec.fields.catalog import MODEL
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.model import Spec
from trainer.spec.observations import ACTION_MASK, NORMALIZE
from trainer.spec.paths import changed, values_of
from trainer.spec.problems import Problems
from trainer.spec.validation.ignored_settings import idle_settings
from trainer.spec.validation.module_overrides import as_trained
from trainer.spec.validation.network import knows_networks, layers_of

_FIXED = {
    r"algorithm$": "A checkpoint can be trained on only by the algorithm that made it.",
    r".*_initializer": "It would have no effect: the weights come from the checkpoint.",
    r".*\.log_std_clip_param$": "It would have no effect: RLlib saves it among the weights.",
    rf"(?!{ACTION_MASK})observations\.|code\.connectors": (
        "The checkpoint's network has learnt on the inputs as they were."
    ),
    r"self_play\.module$": "The checkpoint's pool holds copies of the module that it had.",
    r"code\.(module|catalog|multi_module|shared_modules)": (
        "The checkpoint holds the weights of the network as it was."
    ),
}
_RESHAPES = "This changes the network's layers, so the checkpoint's weights would not fit."
_SHAPES = r"hiddens|filters|use_lstm|lstm_cell_size|layernorm|vf_share_layers|free_log_std"


def check_fork(
    spec: Spec,
    agents: Sequence[Agent],
    parent: Spec,
    former: Sequence[Agent],
    problems: Problems,
    made: int = 0,
) -> None:
    """Checks a valid spec against its parent's.

    Where only a job can know the agents, the job compares the layers.

    `made` is how many snapshots the checkpoint has.
    """

    def refuse(path: str, message: str) -> None:
        problems.error(path, f"{message} Clone the run to change it.", {path: parent.get(path)})

    if spec.has_source or parent.has_source:
        _check_source_fork(spec, parent, problems)
        return
    parent = Spec(as_trained(parent.data))
    edited = _edited(spec, parent)
    within = [
        difference.path
        for difference in differences(spec, parent)
        if difference.path.startswith("modules.")
    ]
    for leaf in [*edited, *(inner for inner in within if inner.split(".")[1] in parent.modules)]:
        path = "modules" if leaf in within else leaf
        for pattern, message in _FIXED.items():
            if re.match(pattern, leaf) and not _starts_or_ends_self_play(path, spec, parent):
                refuse(path, message)
        if leaf.endswith("_activation"):
            problems.warn(path, "The weights were learnt under the other, so expect a setback.")
    if _class_of(spec) != _class_of(parent):
        refuse(ALGORITHM, _FIXED["algorithm$"])
    if "algorithm" in edited:
        return
    for path, reason in idle_settings(spec, agents or former).items():
        if path in edited and path not in problems.errors:
            message = f"{reason} So this change would do nothing in the fork."
            problems.error(path, message, {path: parent.get(path)})
    parent = parent.among(former)
    fresh = fresh_modules(spec, parent)
    held = [*parent.named_modules, *parent.snapshots[:made], *fresh, *spec.snapshots]
    added = [module for module in spec.modules if module not in held]
    for name in (n for n in parent.modules if parent.module(n).has_network and n in fresh):
        advice = f"Give the {spec.module(name).kind} module another name."
        problems.error(f"modules.{name}", f"The checkpoint has a network for {name}. {advice}")
    if added and parent.knows_its_modules:
        advice = "A module that is new must be random or fixed, or have a checkpoint's weights."
        problems.error("mapping", f"The checkpoint has no module {', '.join(added)}. {advice}")
    if parent.is_multi_agent and not spec.is_multi_agent:
        problems.error("mapping", f"The checkpoint's modules are {', '.join(parent.modules)}.")
    agents = agents or former
    if problems.errors or not (knows_networks(parent, former) and knows_networks(spec, agents)):
        return
    if spec.get(NORMALIZE) and {agent.name for agent in agents} != {agent.name for agent in former}:
        problems.error(ENV, "The checkpoint normalises the observations of other agents.")
    now, then = layers_of(spec, agents), layers_of(parent, former)
    kept = [module for module in now if module in then and spec.module(module).has_network]
    if any(now[module][0] != then[module][0] for module in kept):
        at = next((path for path in edited if path.startswith("environment.env")), "mapping")
        problems.error(at, "The checkpoint's network was made for other spaces than these.")
    elif any(now[module] != then[module] for module in kept):
        suspects = [path for path in edited if path.startswith((MODEL, "training.", "modules"))]
        undone = {path: Spec(changed(spec.data, {path: parent.get(path)})) for path in suspects}
        for path in [p for p in suspects if layers_of(undone[p], agents) != now] or suspects:
            refuse(path, _RESHAPES)


def _class_of(spec: Spec) -> str:
    """Returns the name of the spec's own Algorithm, if any. A fork may change its arguments."""
    named = spec.code.one("algorithm")
    return named.name if named else ""


def _check_source_fork(spec: Spec, parent: Spec, problems: Problems) -> None:
    """Checks a fork by the values that were built. Only the job can compare the layers."""

    def refuse(path: str, message: str) -> None:
        is_override = path in values_of(spec.data)
        fix = {path: values_of(parent.data).get(path)} if is_override else None
        problems.error(path, f"{message} Clone the run to change it.", fix)

    if spec.has_source != parent.has_source:
        problems.error("source", "A fork has a source only if its checkpoint's run had one.")
    if not (spec.built and parent.built):
        return
    if spec.built.modules != parent.built.modules:
        known = ", ".join(parent.built.modules) or "one agent's"
        problems.error("source", f"It builds other modules than the checkpoint's: {known}.")
    network = "rl_module.rl_module_spec"
    if spec.built_code.get(network) != parent.built_code.get(network):
        problems.error("source", "It builds another network than the checkpoint's.")
    for path in _edited(spec, parent):
        if fixed := [message for pattern, message in _FIXED.items() if re.match(pattern, path)]:
            refuse(path, fixed[0])
        elif path.endswith("_activation"):
            problems.warn(path, "The weights were learnt under the other, so expect a setback.")
        elif path.startswith(MODEL) and re.search(_SHAPES, path):
            refuse(path, _RESHAPES)


def fresh_modules(spec: Spec, parent: Spec) -> list[str]:
    """Returns the modules of a fork that need nothing from its checkpoint."""
    return [
        name
        for name in spec.modules
        if not spec.module(name).has_network
        or (name not in parent.modules and (name in spec.snapshots or spec.module(name).checkpoint))
    ]


def _starts_or_ends_self_play(path: str, spec: Spec, parent: Spec) -> bool:
    return path.startswith("self_play.") and not (spec.self_play and parent.self_play)


def _edited(spec: Spec, parent: Spec) -> list[str]:
    """Returns the paths of the settings in which the two specs differ."""
    leaves = [difference.path for difference in differences(spec, parent)]
    return [
        path
        for path in dict.fromkeys([*spec.values, *parent.values])
        if any(leaf == path or leaf.startswith(f"{path}.") for leaf in leaves)
    ]
