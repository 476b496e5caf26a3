"""The editor's forms: what was typed into them, and the spec that this makes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from django.http import QueryDict

from rlweb.experiments.forms import SectionForm
from rlweb.experiments.rows import ModuleRow, RuleRow, module_rows, posted
from rlweb.experiments.typed import Typed, from_typed, to_typed
from trainer.algorithms import ALGORITHMS, CUSTOM, OFFERED, RETIRED, proper_name
from trainer.spec import yaml_io
from trainer.spec.blocks import code, learner_queue
from trainer.spec.blocks.fast_path import FAST_PATH
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.blocks.registry import BLOCK_SETTINGS, BLOCKS, KEYS
from trainer.spec.blocks.source import FUNCTION, SCRIPT, BuiltConfig
from trainer.spec.fields import field_overrides
from trainer.spec.fields.catalog import MODEL, Setting, settings_of
from trainer.spec.mapping import read_rules
from trainer.spec.paths import spec_from, values_of
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.random_play import VALUE_CLIP
from trainer.spec.validation.sources import can_override

OTHER = "other:"
"""Begins the name of an input for a value that none of the algorithm's fields can hold."""

_SWEPT = {"seeds": "1", "variants": "{plain: {}, careful: {training.lr: 0.0001}}"}
"""Keys of a spec that are typed as YAML, each with an example."""
_TITLES = field_overrides.SECTIONS | {block.key: block.title for block in BLOCKS}


def _drawn_for(algorithm: Any) -> str:
    """Returns the algorithm whose fields to draw, or "" for a name that we do not know."""
    name = proper_name(algorithm)
    return name if name in ALGORITHMS else RETIRED.get(name, "")


def _first_queue_policy(algorithm: str) -> str:
    return ALGORITHMS[algorithm].start.get(learner_queue.POLICY, "") if algorithm else ""


def _first_value_clip(algorithm: str) -> Typed:
    """Returns what a new draft's field shows, or "" if the algorithm starts with no such value."""
    value = ALGORITHMS[algorithm].start.get(VALUE_CLIP) if algorithm else None
    return to_typed(settings_of(algorithm)[VALUE_CLIP], value) if value else ""


def _editable(algorithm: str) -> dict[str, Setting]:
    settings = settings_of(algorithm) if algorithm else {}
    own = {path: setting for path, setting in settings.items() if not setting.ignored}
    return own | BLOCK_SETTINGS


def _as_built(setting: Setting, built: BuiltConfig | None) -> Setting:
    """Returns the setting with the source's value as its default, and in view if it has one."""
    if setting.section not in field_overrides.SECTIONS:
        return setting
    if setting.path == field_overrides.ENV:
        setting = replace(setting, help="A Gymnasium id, or a name that your code registers.")
    if built is None:
        return replace(setting, derived="as your code builds it")
    if any(f"{space}.".startswith(f"{setting.path}.") for space in built.search_spaces):
        return replace(setting, derived="searched by Tune: give a value", first=True)
    if setting.path not in built.values:
        # The code's own modules may each have another value, or not read this one.
        is_unknown = setting.path.startswith(MODEL) and "rl_module.rl_module_spec" in built.code
        return replace(setting, derived="as your code builds it") if is_unknown else setting
    value = built.values[setting.path]
    text = value if isinstance(value, str) else yaml_io.write_inline(value)
    return replace(setting, derived=text.replace("{", "{{").replace("}", "}}"), first=True)


@dataclass
class Editor:
    name: str
    algorithm: str
    drawn_for: str
    """The algorithm whose fields these are. If empty, each of RLlib's settings is in `others`."""
    typed: dict[str, Typed]
    rules: list[RuleRow]
    modules: list[ModuleRow]
    others: dict[str, str]
    """YAML by path."""
    fast_path: bool = True
    """What its checkbox shows. Any other value, such as a sweep's list, is in `others`."""
    problems: Problems = field(default_factory=Problems)
    packages: list[str] = field(default_factory=list)
    """The names of those on offer."""
    built: BuiltConfig | None = None
    """What the draft's source builds, which takes the place of RLlib's defaults."""

    @property
    def has_source(self) -> bool:
        return any(path.startswith("source.") and typed for path, typed in self.typed.items())

    @property
    def has_own_algorithm(self) -> bool:
        return bool(self.typed.get(code.ALGORITHM))

    @property
    def offers_custom(self) -> bool:
        """Says whether Custom is among the other choices. Only a package can hold its class."""
        return code.PACKAGE in self.typed and not self.has_source and self.algorithm != CUSTOM

    @classmethod
    def from_post(cls, post: QueryDict) -> "Editor":
        drawn_for = _drawn_for(post.get("drawn-for", post.get("algorithm")))
        typed: dict[str, Typed] = {}
        for path in _editable(drawn_for):
            rows = zip(post.getlist(f"{path}/name"), post.getlist(f"{path}/value"), strict=False)
            filled = [(name, value) for name, value in rows if name.strip() or value.strip()]
            typed[path] = filled or post.get(path, "").strip()
        policy = _first_queue_policy(_drawn_for(post.get("algorithm")))
        has_source = typed[SCRIPT] or typed[FUNCTION]
        if policy != _first_queue_policy(drawn_for) and not has_source:
            typed[learner_queue.POLICY] = policy
        # A clip that the user never typed must not reach another algorithm, or override a source.
        chosen, clip = _drawn_for(post.get("algorithm")), typed.get(VALUE_CLIP, "")
        has_new_source = has_source and "drawn-without-source" in post
        if (chosen != drawn_for or has_new_source) and clip == _first_value_clip(drawn_for):
            typed[VALUE_CLIP] = "" if has_source else _first_value_clip(chosen)
        return cls(
            post.get("name", ""),
            post.get("algorithm", ""),
            drawn_for,
            {path: text for path, text in typed.items() if text},
            list(posted(RuleRow, "rule", post)),
            list(posted(ModuleRow, "module", post)),
            {
                key.removeprefix(OTHER): str(text)
                for key, text in post.items()
                if key.startswith(OTHER) and str(text).strip()
            },
            fast_path=post.get(FAST_PATH) != "false",
        )

    @classmethod
    def from_spec(cls, data: Any, drawn_for: str = "") -> "Editor":
        """Fills the forms from a spec, valid or not. By default they are for its own algorithm.

        Raises SpecError if its shape has no place in forms.
        """
        if not isinstance(data, dict):
            raise SpecError({"spec": [f"Expected a spec, with the keys {', '.join(KEYS)}."]})
        problems = Problems()
        values = values_of(data, problems)
        name, algorithm = (str(values.pop(key, None) or "") for key in ("name", "algorithm"))
        drawn_for = drawn_for or _drawn_for(algorithm)
        # These rows are drawn in the algorithm's multi_agent form. With none, they stay YAML.
        in_rows = {key: values.pop(key, None) for key in ("mapping", "modules") if drawn_for}
        rules = read_rules(in_rows.get("mapping") or [], problems)
        try:
            modules = module_rows(in_rows.get("modules") or {}, values.get(TRAINED))
        except ValueError as error:
            problems.error("modules", str(error))
        if problems.errors:
            raise SpecError(problems.errors)
        settings = _editable(drawn_for)
        fast_path = values.pop(FAST_PATH) if isinstance(values.get(FAST_PATH), bool) else True
        return cls(
            name,
            proper_name(algorithm),
            drawn_for,
            {path: to_typed(settings[path], v) for path, v in values.items() if path in settings},
            [RuleRow.from_rule(rule) for rule in rules],
            modules,
            {path: yaml_io.write_inline(v) for path, v in values.items() if path not in settings},
            fast_path=fast_path,
        )

    def to_spec(self, problems: Problems, *, with_defaults: bool = False) -> dict[str, Any]:
        """Returns the spec, and tells `problems` of typed text that no spec can hold."""
        settings = _editable(self.drawn_for)
        values: dict[str, Any] = {"name": self.name.strip(), "algorithm": self.algorithm}
        if not self.fast_path:
            values[FAST_PATH] = False
        for path, typed in (*self.typed.items(), *self.others.items()):
            try:
                if path not in settings:
                    values[path] = yaml_io.read_field(str(typed), path)
                elif typed:
                    values[path] = from_typed(settings[path], typed)
                    # RLlib's default is a change, where the user's code may have another value.
                    is_kept = with_defaults or self.has_source or self.has_own_algorithm
                    if not is_kept and settings[path].is_default(values[path]):
                        del values[path]
            except ValueError as error:
                problems.error(path, str(error))
        data = spec_from(values)
        data.setdefault("mapping", [row.to_data() for row in self.rules])
        for row in self.modules:
            if (name := row.name.strip()) in data.setdefault("modules", {}):
                problems.error(f"modules.{name}", "Two rows have this name.")
            # A row shows "trained" where it names no kind, and the check must hold it to that.
            shown = {"kind": "trained"} if values.get(TRAINED) is not None else {}
            data["modules"][name] = shown | row.to_data()
        return {key: data[key] for key in (*KEYS, *data) if data.get(key) not in (None, "", [])}

    @cached_property
    def forms(self) -> list[SectionForm]:
        """Returns a form for each section that has a field."""
        offered = list(_editable(self.drawn_for).values())
        if self.has_source:
            offered = [
                _as_built(setting, self.built)
                for setting in offered
                if can_override(setting.path) or setting.path in self.typed
            ]
        made = (
            SectionForm(
                s,
                _TITLES[s],
                (setting for setting in offered if setting.section == s),
                self.typed,
                self.packages,
                has_source=self.has_source,
            )
            for s in _TITLES
        )
        return [form for form in made if form.fields]

    @property
    def names_other_algorithm(self) -> bool:
        """Says whether its algorithm needs an option beside those on offer."""
        return self.algorithm not in OFFERED and bool(self.algorithm or not self.has_source)

    @property
    def needs_other_fields(self) -> bool:
        """Says whether another algorithm has been chosen since the forms were drawn."""
        return _drawn_for(self.algorithm) != self.drawn_for

    @cached_property
    def sections_in_use(self) -> set[str]:
        """Returns the sections that hold a value or a problem, and so may not be folded away."""
        paths = [*self.typed, *self.others, *self.problems.errors, *self.problems.warnings]
        sections = {path.partition(".")[0] for path in paths}
        if self.rules or self.modules or sections & {"mapping", "modules"}:
            sections.add("multi_agent")
        return sections

    def show(self, problems: Problems) -> None:
        self.problems = problems
        for form in self.forms:
            form.show(problems)
        for index, row in enumerate(self.rules):
            row.errors = problems.errors.get(f"mapping.{index}", [])
        for module in self.modules:
            module.errors = problems.errors.get(f"modules.{module.name.strip()}", [])

    def other_rows(self) -> list[dict[str, Any]]:
        return self._rows({path: text for path, text in self.others.items() if path not in _SWEPT})

    def sweep_rows(self) -> list[dict[str, Any]]:
        rows = self._rows({path: self.others.get(path, "") for path in _SWEPT})
        return [row | {"example": _SWEPT[row["path"]]} for row in rows]

    def _rows(self, texts: dict[str, str]) -> list[dict[str, Any]]:
        return [
            {
                "path": path,
                "text": text,
                "errors": self.problems.errors.get(path, []),
                "warnings": self.problems.warnings.get(path, []),
            }
            for path, text in texts.items()
        ]
