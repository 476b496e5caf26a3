"""Orders the editor's sections: first those that apply to the draft, then groups of the rest."""

from dataclasses import dataclass

from rlweb.experiments.editor import Editor
from rlweb.experiments.forms import SectionForm
from trainer.spec.validation.agents import has_several
from trainer.spec.validation.checking import Checked

_LEADING = (
    *("source", "code", "environment", "external", "offline_data", "training", "rl_module"),
    *("multi_agent", "matchups", "self_play", "stop", "env_runners", "learner_queue"),
)
_OPTIONAL = (
    *("code", "source", "observations", "rewards"),
    *("evaluation", "checkpoints", "sweep", "debugging"),
)
_HARDWARE = ("env_runners", "learners", "resources")


@dataclass(frozen=True)
class Group:
    name: str
    title: str
    forms: list[SectionForm]
    is_folded: bool = False


def leading_sections(checked: Checked) -> list[str]:
    """Returns the sections that apply to the spec's algorithm and environment, in order."""
    spec = checked.spec
    if spec is None:
        return ["environment", "training", "rl_module", "stop"]
    # Until a check has run, only the user's code knows how many agents its environment has.
    may_have_several = (
        spec.is_multi_agent
        or has_several(spec, checked.agents)
        or (spec.recipe.runs_own_code and not checked.agents)
    )
    applies = {
        "source": spec.has_source,
        "code": bool(spec.data.get("code")) or spec.recipe.runs_own_code,
        "external": spec.is_external,
        "offline_data": spec.is_offline,
        "env_runners": not (spec.is_offline or spec.is_external),
        "learner_queue": spec.has_pipeline,
        **dict.fromkeys(("multi_agent", "matchups", "self_play"), may_have_several),
    }
    return [section for section in _LEADING if applies.get(section, True)]


def groups_of(editor: Editor, checked: Checked) -> list[Group]:
    """Returns the leading sections as a group with no title, and then the other groups."""
    left = {str(form.prefix): form for form in editor.forms}

    def take(sections: list[str] | tuple[str, ...]) -> list[SectionForm]:
        return [left.pop(section) for section in sections if section in left]

    leading = Group("leading", "", take(leading_sections(checked)))
    optional = Group("optional", "Optional", take(_OPTIONAL))
    hardware = Group("hardware", "Hardware", take(_HARDWARE))
    unused = Group("unused", "For other setups", take(_LEADING), is_folded=True)
    advanced = Group("advanced", "Rarely changed", take(list(left)), is_folded=True)
    return [group for group in (leading, optional, hardware, advanced, unused) if group.forms]
