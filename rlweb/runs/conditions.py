"""A search of runs: words, and conditions such as `training.lr < 0.001` or `tag = baseline`."""

import operator
import re
from functools import cache
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from rlweb.runs.indexing import number_of, text_of
from rlweb.runs.models import Run, SettingValue, State, Tag
from trainer.spec import reading
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.differences import defaults_of
from trainer.spec.model import Spec
from trainer.spec.problems import suggest

TEXTS = {"name": "name", "state": "state", "algorithm": "algorithm", "origin": "origin"}
TEXTS |= {"env": "env", "environment.env": "env", "project": "project__name"}
NUMBERS = {
    name: name
    for name in ("return_mean", "best_return", "env_steps", "iteration", "wall_time", "seed", "id")
}
NUMBERS |= {name: name for name in ("win_rate", "best_win_rate")}
NUMBERS |= {"sweep": "trial__configuration__sweep", "configuration": "trial__configuration"}

_ORDERS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_PART = re.compile(
    r"""(?P<name>[\w./]+)\s*(?P<sign><=|>=|!=|==|=|<|>)\s*
        (?P<value>"[^"]*"|'[^']*'|\[[^=<>]*\]|[^\s<>=]*)
    |"(?P<phrase>[^"]+)"|(?P<word>\S+)""",
    re.VERBOSE,
)


def parse(search: str, among: QuerySet[Run]) -> Q:
    """All of its parts must hold. Raises ValueError, with a message for the user."""
    found = Q()
    for part in _PART.finditer(search):
        if part["name"]:
            found &= _condition(part["name"], part["sign"], part["value"].rstrip(","), among)
        elif part["word"] == "or":
            raise ValueError("All conditions must hold: there is no or. Quote it to find the word.")
        elif part["word"] not in ("and", ","):
            word = part["phrase"] or part["word"]
            found &= (
                Q(name__icontains=word)
                | Q(env__icontains=word)
                | Q(algorithm__iexact=word)
                | Q(state__iexact=word)
                | _tagged(word)
            )
    return found


def _tagged(name: str) -> Q:
    return Q(pk__in=Tag.objects.filter(name=name).values("run"))


def _condition(name: str, sign: str, typed: str, among: QuerySet[Run]) -> Q:
    if not typed:
        raise ValueError(f"A value must follow {name} {sign}.")
    if sign == "!=":
        return ~_condition(name, "=", typed, among)
    if name == "tag" or name in TEXTS:
        text = typed.strip("\"'")
        if sign in _ORDERS:
            raise ValueError(f"{name} is text, so it takes = or !=.")
        if name == "state" and text.lower() not in State.values:
            raise ValueError(f"The states are {', '.join(State.values)}.")
        return _tagged(text) if name == "tag" else Q(**{f"{TEXTS[name]}__iexact": text})
    value = reading.read_field(typed.replace("\N{MINUS SIGN}", "-"))
    number = number_of(value)
    if number is None and (sign in _ORDERS or name in NUMBERS):
        raise ValueError(
            f"{name} {sign} needs a number, such as 0.001 or 1e6, and not {typed[:40]}."
        )
    lookup = _ORDERS.get(sign, "exact").replace("le", "lte").replace("ge", "gte")
    if name in NUMBERS:
        return Q(**{f"{NUMBERS[name]}__{lookup}": number})
    path = setting_path(name, among)
    given = SettingValue.objects.filter(path=path)
    held = (
        given.filter(text=text_of(value))
        if number is None
        else given.filter(**{f"number__{lookup}": number})
    )
    by_default = [
        a for a, default in defaults_by_algorithm(path).items() if _holds(default, sign, value)
    ]
    is_unset = ~Exists(given.filter(run=OuterRef("pk")))
    return Q(pk__in=held.values("run")) | Q(
        is_unset, algorithm__in=by_default, origin=Run.Origin.LAUNCHED
    )


def _holds(default: Any, sign: str, value: Any) -> bool:
    if sign not in _ORDERS:
        return text_of(default) == text_of(value)
    return number_of(default) is not None and getattr(operator, _ORDERS[sign])(default, value)


@cache
def defaults(algorithm: str) -> dict[str, Any]:
    return defaults_of(Spec({"algorithm": algorithm})) if algorithm in ALGORITHMS else {}


def defaults_by_algorithm(path: str) -> dict[str, Any]:
    return {each: defaults(each)[path] for each in ALGORITHMS if path in defaults(each)}


def setting_path(name: str, among: QuerySet[Run]) -> str:
    """Its last part will do, if no other setting has that. Raises ValueError."""
    stored = SettingValue.objects.filter(run__in=among.values("pk"))
    if defaults_by_algorithm(name) or stored.filter(path=name).exists():
        return name
    known = {path for each in ALGORITHMS for path in defaults(each)}
    meant = sorted(path for path in known if path.endswith(f".{name}"))
    if not meant:
        known |= set(stored.values_list("path", flat=True).distinct())
        meant = sorted(path for path in known if path.endswith(f".{name}"))
    if len(meant) == 1:
        return meant[0]
    if meant:
        raise ValueError(f"{name} could be {' or '.join(meant[:4])}.")
    hint = suggest(name, [*known, *TEXTS, *NUMBERS, "tag"])
    raise ValueError(
        f'No run has a setting {name}.{hint} To find it in a name, put it in "quotes".'
    )
