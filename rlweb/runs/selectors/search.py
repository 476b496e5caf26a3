"""A search of runs: words, and conditions such as `training.lr < 0.001` or `tag = baseline`."""

import operator
import re
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from rlweb.runs.indexing import PARAMS, defaults, number_of, text_of
from rlweb.runs.models import Job, Run, SettingValue, State, Tag
from trainer.algorithms import ALGORITHMS
from trainer.conversion.dumps import UNKNOWN_ENV, without_addresses
from trainer.spec import numerals, yaml_io
from trainer.spec.fields.field_overrides import SEED
from trainer.spec.fields.renames import RENAMES
from trainer.spec.problems import suggest

# The names in a search that are no setting, each with its lookup from a run.
TEXTS = {
    "name": "name",
    "state": "state",
    "algorithm": "algorithm",
    "origin": "origin",
    "env": "env",
    "environment.env": "env",
    "project": "project__name",
}
NUMBERS = {
    "return_mean": "return_mean",
    "best_return": "best_return",
    "env_steps": "env_steps",
    "iteration": "iteration",
    "wall_time": "wall_time",
    "id": "id",
    "win_rate": "win_rate",
    "best_win_rate": "best_win_rate",
    "sweep": "trial__configuration__sweep",
    "configuration": "trial__configuration",
}

_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LOOKUPS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_UNSET = -1
"""RLlib's mark of a deprecated key."""
_TERM = re.compile(
    r"""(?P<name>\w[\w./-]*)\s*(?P<sign><=|>=|!=|==|=|<|>)\s*
        (?P<value>"[^"]*"|'[^']*'|\[[^=<>]*\]|[^\s<>=]*)
    |"(?P<phrase>[^"]+)"|(?P<word>\S+)""",
    re.VERBOSE,
)


def parse(search: str, among: QuerySet[Run]) -> Q:
    """Parses a search, all of whose terms must hold.

    Raises ValueError, with a message for the user.
    """
    found = Q()
    for term in _TERM.finditer(search):
        if term["name"]:
            found &= _condition(term["name"], term["sign"], term["value"].rstrip(","), among)
        elif term["word"] == "or":
            raise ValueError("All conditions must hold: there is no or. Quote it to find the word.")
        elif term["word"] not in ("and", ","):
            word = term["phrase"] or term["word"]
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
        if sign in _INEQUALITIES:
            raise ValueError(f"{name} is text, so it takes = or !=.")
        if name == "state" and text.lower() not in State.values:
            raise ValueError(f"The states are {', '.join(State.values)}.")
        if TEXTS.get(name) == "env" and typed == "null":
            text = UNKNOWN_ENV
        return _tagged(text) if name == "tag" else Q(**{f"{TEXTS[name]}__iexact": text})
    value = _value_in(typed)
    if number_of(value) is None and (sign in _INEQUALITIES or name in (*NUMBERS, "script")):
        raise ValueError(
            f"{name} {sign} needs a number, such as 0.001 or 1e6, and not {typed[:40]}."
        )
    if name == "script":
        return Q(pk__in=Job.objects.filter(_compared("parent__script", sign, value)).values("run"))
    if name in NUMBERS:
        return _compared(NUMBERS[name], sign, value)
    return _on_a_setting(name, setting_path(name, among), sign, value)


def _value_in(typed: str) -> Any:
    """Parses a value. A number may be written as the pages print it. Raises ValueError."""
    if hint := numerals.comma_hint(typed):
        raise ValueError(f"The search needs a number, and not {typed[:40]}.{hint}")
    try:
        number = numerals.read_number(typed)
    except ValueError:
        number = None
    if number_of(number) is not None:
        return number
    value = yaml_io.read_field("null" if typed == "None" else typed.replace("\N{MINUS SIGN}", "-"))
    return without_addresses(value) if isinstance(value, str) else value


def _compared(field: str, sign: str, value: Any) -> Q:
    return Q(**{f"{field}__{_LOOKUPS.get(sign, 'exact')}": number_of(value)})


def _on_a_setting(name: str, path: str, sign: str, value: Any) -> Q:
    """Returns the filter for a condition on a setting.

    A run matches by its row for `path`, by `name` in its params.json, or, if it was launched here
    and has no such row, by the default.
    """
    is_number = number_of(value) is not None
    matches = SettingValue.objects.filter(
        _compared("number", sign, value) if is_number else Q(text=text_of(value))
    )
    has_no_row = ~Exists(SettingValue.objects.filter(path=path, run=OuterRef("pk")))
    in_params = Q(pk__in=matches.filter(path=f"{PARAMS}.{name}").values("run"))
    is_current_name = path.endswith(f".{name}")
    if sign in _INEQUALITIES:
        in_params &= Q(has_no_row)
    elif is_number and is_current_name and value != _UNSET:
        # A dump also holds numbers that were overruled, such as lr beside lr_schedule. The run
        # trained with such a number only if the schedule has it at one of its points.
        rows = SettingValue.objects.filter(path=path, run=OuterRef("pk"))
        for spelling in {text_of(value), yaml_io.write_inline(float(value))}:
            rows = rows.exclude(text__contains=f", {spelling}]")
        in_params &= ~Q(Exists(rows))
    if path == SEED:  # A launched run that names no seed has drawn one.
        left_out = _compared("seed", sign, value) if is_number else Q(pk__in=[])
    else:
        by_default = defaults_by_algorithm(path).items()
        left_out = Q(
            algorithm__in=[
                algorithm for algorithm, default in by_default if _holds(default, sign, value)
            ]
        )
    return (
        Q(pk__in=matches.filter(path=path).values("run"))
        | in_params
        | Q(has_no_row, left_out, origin=Run.Origin.LAUNCHED)
    )


def _holds(default: Any, sign: str, value: Any) -> bool:
    """Returns whether a setting's default meets the condition."""
    if sign not in _INEQUALITIES:
        return text_of(default) == text_of(value)
    return number_of(default) is not None and _INEQUALITIES[sign](default, value)


def defaults_by_algorithm(path: str) -> dict[str, Any]:
    return {
        algorithm: defaults(algorithm)[path]
        for algorithm in ALGORITHMS
        if path in defaults(algorithm)
    }


def setting_path(name: str, among: QuerySet[Run]) -> str:
    """Returns the path that a name stands for. Raises ValueError.

    The name may be a path's end, if no other setting has that, or a name that RLlib once used.
    """
    stored = SettingValue.objects.filter(run__in=among.values("pk"))
    if defaults_by_algorithm(name) or stored.filter(path=name).exists():
        return name
    known = {path for algorithm in ALGORITHMS for path in defaults(algorithm)}
    if RENAMES.get(name) in known:
        return RENAMES[name]
    meant = [path for path in known if path.partition(".")[2] == name] or _ending_in(name, known)
    if not meant:
        paths = stored.values_list("path", flat=True).distinct()
        compared = set(paths.filter(is_compared=True))
        known |= compared
        meant = _ending_in(name, compared) or _ending_in(name, set(paths))
    if len(meant) == 1:
        return meant[0]
    if meant and stored.filter(path=f"{PARAMS}.{name}").exists():
        return f"{PARAMS}.{name}"
    if meant:
        raise ValueError(f"{name} could be {' or '.join(sorted(meant)[:4])}.")
    hint = suggest(name, [*known, *TEXTS, *NUMBERS, "tag"])
    raise ValueError(
        f'No run has a setting {name}.{hint} To find it in a name, put it in "quotes".'
    )


def _ending_in(name: str, paths: set[str]) -> list[str]:
    return [path for path in paths if path.endswith(f".{name}")]
