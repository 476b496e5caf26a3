"""Finds a log's algorithm, environment and seed, which event files need not name."""

import re
from typing import Any

from rlweb.imports.event_logs.reading import Contents, EventLog
from rlweb.imports.event_logs.results import CLEANRL_RETURN, SB3_RETURN
from trainer.conversion.dumps import CLEANRL, SB3, UNKNOWN_ENV, Dump, params_of

_ENV_KEYS = ("env_id", "env", "env_name", "gym_id")
_ALGORITHMS = "a2c|ars|c51|crossq|ddpg|dqn|ppg|ppo|pqn|qrdqn|rainbow|rpo|sac|td3|tqc|trpo"
_ALGORITHM = re.compile(rf"(?i)(?<![a-z0-9])((?:maskable|recurrent)?(?:{_ALGORITHMS}))(?![a-z0-9])")
_ENV_ID = re.compile(r"(?<![A-Za-z0-9])[A-Z][A-Za-z0-9]*-v\d+")
_NO_ENV = (
    "Its files do not name their environment, and a verdict compares only runs that share one. "
    "Import it again, and give the environment's id."
)


def dump_of(log: EventLog, contents: Contents, given_env: str) -> Dump:
    """Returns the log's settings. `given_env` counts only if its files name no environment."""
    settings = contents.settings
    config: dict[str, Any] = {"environment": {"env": _env_of(log, contents, given_env)}}
    if type(settings.get("seed")) is int:
        config["debugging"] = {"seed": settings["seed"]}
    algorithm = _algorithm_of(log, contents)
    spec = ({"algorithm": algorithm} if algorithm else {}) | {"config": config}
    params = params_of(settings)
    return Dump(spec, {}, params, set(params) - {"seed", "algorithm", *_ENV_KEYS})


def _env_of(log: EventLog, contents: Contents, given: str) -> str:
    logged = (contents.settings.get(key) for key in _ENV_KEYS)
    if env := next((env for env in logged if isinstance(env, str) and env), given):
        return env.replace("\0", "")[:200]
    if in_path := _ENV_ID.findall("/".join(log.names)):
        contents.notes.append(f"Its environment, {in_path[-1]}, is taken from its folder's name.")
        return str(in_path[-1])[:200]
    contents.notes.append(_NO_ENV)
    return UNKNOWN_ENV


def _algorithm_of(log: EventLog, contents: Contents) -> str:
    """Returns a name such as `SB3 PPO`, so that no grouping by algorithm mixes it with RLlib's."""
    logged = (contents.settings.get(key) for key in ("algorithm", "exp_name"))
    names = [*(name for name in logged if isinstance(name, str)), *reversed(log.names)]
    found = next(filter(None, map(_ALGORITHM.search, names)), None)
    library = ""
    if contents.tags & {SB3_RETURN, "time/fps"}:
        library = SB3
    elif contents.tags & {CLEANRL_RETURN, "charts/SPS"}:
        library = CLEANRL
    elif re.fullmatch(r"\w+", str(contents.settings.get("algorithm", ""))):
        return str(contents.settings["algorithm"])[:20]
    return f"{library} {found[1].upper() if found else ''}".strip()[:20]
