"""Modules whose first weights come from a checkpoint of another run."""

from collections.abc import Callable
from typing import Any

from rlweb.accounts.models import Project
from rlweb.accounts.selectors import sources_of
from rlweb.runs.models import Checkpoint, Job
from rlweb.runs.selectors.checkpoints import UNTRUSTED
from trainer.spec import observations
from trainer.spec.fields.catalog import MODEL, settings_of
from trainer.spec.model import Spec
from trainer.spec.problems import suggest
from trainer.spec.validation.checking import Checked
from trainer.spec.validation.network import layers_of

Loans = dict[str, tuple[int, str]]
"""By module: the id of a checkpoint, and a module in it."""


def weight_sources(spec: Spec, start: Checkpoint | None) -> Loans:
    """Less those that are already in the checkpoint that the run starts from."""

    def sources(of: Spec) -> Loans:
        modules = {name: of.module(name) for name in of.named_modules}
        return {
            name: (each.checkpoint, each.checkpoint_module or "")
            for name, each in modules.items()
            if each.checkpoint
        }

    made = sources(start.job.parsed_spec) if start else {}
    return {name: source for name, source in sources(spec).items() if made.get(name) != source}


def weight_sources_of(job: Job) -> Loans:
    return weight_sources(job.parsed_spec, job.start_checkpoint)


def settled(
    checked: Checked,
    start: Checkpoint | None,
    check: Callable[[Any], Checked],
    project: Project | None,
) -> Checked:
    """Each borrower gets its lender's model settings, and is then held to its layers."""
    spec, problems = checked.spec, checked.problems
    if spec is None or problems.errors or not (wanted := weight_sources(spec, start)):
        return checked
    usable = Checkpoint.objects.filter(
        job__run__project__in=sources_of(project), job__run__is_deleted=False
    )
    found = usable.select_related("job__run").in_bulk([pk for pk, _ in wanted.values()])
    modules = dict(spec.data["modules"])
    for name, (pk, source) in wanted.items():
        try:
            modules[name] = _completed(spec, name, found.get(pk), source)
        except ValueError as error:
            problems.error(f"modules.{name}", str(error))
    if problems.errors:
        return checked
    checked = check(spec.to_data() | {"modules": modules})
    if checked.spec and checked.agents and not checked.problems.errors:
        ours = layers_of(checked.spec, checked.agents)
        for name, (pk, _) in wanted.items():
            lender, source = check(found[pk].job.spec), modules[name]["checkpoint_module"]
            if not (lender.spec and lender.agents) or lender.spec.code.named("connectors"):
                continue  # The job compares the layers itself.
            (spaces, layers), theirs = ours[name], layers_of(lender.spec, lender.agents)[source]
            if spaces != theirs[0] or (layers and theirs[1] and layers != theirs[1]):
                unlike = "spaces" if spaces != theirs[0] else "layers"
                message = f"{source} of {found[pk]} has other {unlike}, so its weights do not fit."
                checked.problems.error(f"modules.{name}", message)
    return checked


def _completed(spec: Spec, name: str, lender: Checkpoint | None, source: str) -> dict[str, Any]:
    module = spec.module(name)
    if lender is None:
        causes = "It may have been deleted, or be another project's."
        raise ValueError(f"There is no checkpoint {module.checkpoint}. {causes}")
    if not lender.is_trusted:
        raise ValueError(UNTRUSTED)
    theirs, networks = lender.job.parsed_spec, lender.networks
    source = source or (networks[0] if len(networks) == 1 else name)
    if source not in networks:
        known = f"It has {', '.join(networks[:20])}.{suggest(source, networks)}"
        raise ValueError(f"The checkpoint has no network {source}. Set checkpoint_module. {known}")
    if theirs.algorithm != spec.algorithm:
        raise ValueError(f"The checkpoint is of {theirs.algorithm}, whose networks differ.")
    if theirs.get(observations.NORMALIZE):
        advice = "Fork that run instead."
        raise ValueError(
            f"Its run normalised observations, by a filter that stays behind. {advice}"
        )
    for path, setting in observations.SETTINGS.items():
        if theirs.get(path, setting.default) != spec.get(path, setting.default):
            raise ValueError(f"Its weights were learnt with another {path}.")
    ours, lent = _model_config(spec, None), _model_config(theirs, source)
    inherited = {key: value for key, value in lent.items() if ours.get(key) != value}
    settings = inherited | module.model_config
    return module.to_data() | {"checkpoint_module": source, "model_config": settings}


def _model_config(spec: Spec, module: str | None) -> dict[str, Any]:
    """With the defaults."""
    defaults = {p: s.default for p, s in settings_of(spec.algorithm).items() if not s.ignored}
    values = (defaults | spec.values).items()
    shared = {
        path.rpartition(".")[2]: value
        for path, value in values
        if path.startswith(MODEL) and (path in defaults or spec.code.has_own_network)
    }
    return shared | (spec.network_of(module).model_config if module else {})
