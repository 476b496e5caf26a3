"""Finds the agents of a spec's environment, or why it cannot be built."""

from trainer import keys
from trainer.envs import atari, external_stub, ids, registry
from trainer.envs.agents import Agent, agents_in
from trainer.envs.checks.probe import TIMEOUT_S, probe
from trainer.envs.recipe import CODE
from trainer.spec.fields.catalog import EVALUATION
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.model import Spec
from trainer.spec.observations import ATARI
from trainer.spec.problems import Problems, nearest
from trainer.spec.validation.packages import Package


def agents_of(spec: Spec, package: Package | None, problems: Problems) -> tuple[Agent, ...]:
    """Returns the environment's agents, if it is installed and can be built quickly."""
    recipe = spec.recipe
    if recipe.atari_size and not atari.game_of(spec.env):
        problems.error(ATARI, f"{spec.env} is not the id of an Atari game.", {ATARI: None})
        return ()
    if spec.is_external:
        has_spaces = all(spec.env_config[name] for name in external_stub.SPACES)
        return agents_in(external_stub.ExternalStub(**spec.env_config)) if has_spaces else ()
    if recipe.own or not _is_installed(spec.env, package, problems):
        return ()
    if atari.game_of(spec.env) and not recipe.atari_size and not recipe.wrappers:
        message = "Without it, the network sees each raw frame of 210 by 160 in colour."
        problems.warn(ATARI, message, {ATARI: True})
    seen = probe(spec.env, spec.env_config, recipe.atari_size)
    if seen.error:
        at_fault = ENV if probe(spec.env, {}).error else "environment.env_config"
        problems.error(at_fault, f"{spec.env} cannot be built: {seen.error}")
    elif not seen.agents:
        problems.warn(ENV, f"Not checked: it took more than {TIMEOUT_S} seconds to build.")
    if seen.agents and (overrides := (spec.get(EVALUATION) or {}).get("env_config")):
        other = probe(spec.env, spec.env_config | keys.decode(overrides), recipe.atari_size)
        pairs = zip(seen.agents, other.agents, strict=False)
        if other.error:
            problems.error(EVALUATION, f"{spec.env} cannot be built with this: {other.error}")
        elif not all(one.is_like(same) for one, same in pairs):
            problems.error(EVALUATION, "This env_config gives other spaces than training has.")
    return () if recipe.wrappers else seen.agents


def _is_installed(env: str, package: Package | None, problems: Problems) -> bool:
    known = registry.known_ids()
    if today := ids.successor_of(env):
        problems.error(ENV, f"{env} is retired. Today's version is {today}.", {ENV: today})
    elif extra := ids.missing_extra(env):
        problems.error(ENV, f"{env} is not installed. {ids.how_to_install(extra)}")
    elif env in known:
        return True
    else:
        own = [CODE + name for name in (package.names() if package else ())]
        exact = [candidate for candidate in own if candidate.endswith((f":{env}", f".{env}"))]
        exact += [prefixed] if (prefixed := registry.PETTINGZOO + env) in known else []
        meant = exact[0] if exact else nearest(env, known | {external_stub.ID})
        hint = (
            f"Did you mean {meant}?" if meant else f"One of your own is named as {CODE}maze.Maze."
        )
        fix = {ENV: meant} if meant else None
        problems.error(ENV, f"No installed environment has this id. {hint}", fix)
    return False
