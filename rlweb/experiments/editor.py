"""The editor's state: what was typed into all its forms, and the spec that this makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.http import QueryDict

from rlweb.experiments.forms import SectionForm
from trainer.spec import table
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.catalog import Setting, settings_of
from trainer.spec.kinds import Anything, Nullable
from trainer.spec.mapping import WEIGHTS, Rule
from trainer.spec.model import nest
from trainer.spec.problems import Problems
from trainer.spec.sections import by_path
from trainer.spec.stopping import CONDITIONS

STOP = [
    Setting(f"stop.{name}", Nullable(condition.kind), None, condition.help, first=True)
    for name, condition in CONDITIONS.items()
]


@dataclass
class RuleRow:
    agents: str
    modules: str
    """One name, or several with weights."""
    errors: list[str] = field(default_factory=list)

    def to_data(self) -> dict[str, Any]:
        modules = self.modules.strip()
        if "," in modules and ":" not in modules:
            return {
                "agents": self.agents,
                "choose": dict.fromkeys(modules.strip(",").split(","), 1),
            }
        return {"agents": self.agents, "choose" if ":" in modules else "module": modules}


class Editor:
    def __init__(self, typed: Mapping[str, str], rules: list[RuleRow]) -> None:
        self.name = typed.get("name", "")
        self.algorithm = typed["algorithm"] if typed.get("algorithm") in ALGORITHMS else "PPO"
        self.rules = rules
        self.errors: Mapping[str, list[str]] = {}
        offered = self._settings(typed)
        self.stop = SectionForm("stop", "Stop when any of these is reached", STOP, typed)
        self.sections = [
            SectionForm(
                section, title, (each for each in offered if each.section == section), typed
            )
            for section, title in table.SECTIONS.items()
        ]

    def _settings(self, typed: Mapping[str, str]) -> list[Setting]:
        """Those of the algorithm, and any other that holds a value, so that no value is lost."""
        own = settings_of(self.algorithm)
        filled = [path for path, text in typed.items() if text.strip()]
        left_over = [
            Setting(path, Anything(), "", "Carried over from another algorithm.")
            for path in filled
            if path not in own and any(path in settings_of(other) for other in ALGORITHMS)
        ]
        return [
            each for each in own.values() if not each.ignored or each.path in filled
        ] + left_over

    @classmethod
    def from_post(cls, post: QueryDict) -> "Editor":
        rows = zip(post.getlist("rule-agents"), post.getlist("rule-modules"), strict=False)
        return cls({key: str(post[key]) for key in post}, [RuleRow(*row) for row in rows])

    @classmethod
    def from_spec(cls, data: Mapping[str, Any]) -> "Editor":
        """From a spec that has passed its checks."""
        settings = settings_of(data["algorithm"])
        typed = {"name": data.get("name", ""), "algorithm": data["algorithm"]}
        for path, value in by_path(data.get("config", {}), Problems()):
            typed[path] = settings[path].kind.show(value)
        typed |= {f"stop.{name}": str(limit) for name, limit in data.get("stop", {}).items()}
        rules = []
        for rule in map(Rule.from_data, data.get("mapping", ())):
            modules = rule.to_data().get("module") or WEIGHTS.show(rule.weights)[1:-1]
            rules.append(RuleRow(rule.agents, modules))
        return cls(typed, rules)

    def filled_rules(self) -> list[RuleRow]:
        return [row for row in self.rules if row.agents.strip() or row.modules.strip()]

    def to_spec(self) -> dict[str, Any]:
        changed = {
            path: text for form in self.sections for path, text in form.changed_values().items()
        }
        return {
            "name": self.name.strip(),
            "algorithm": self.algorithm,
            "config": nest(changed),
            "mapping": [row.to_data() for row in self.filled_rules()],
            "stop": nest(self.stop.changed_values()).get("stop", {}),
        }

    def show(self, problems: Problems) -> None:
        self.errors = problems.errors
        for form in (self.stop, *self.sections):
            form.show(problems.errors, problems.warnings)
        for index, row in enumerate(self.filled_rules()):
            row.errors = problems.errors.get(f"mapping.{index}", [])
