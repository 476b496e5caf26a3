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
from trainer.spec.validation.network import knows_networks, layers_of

WeightSources = dict[str, tuple[int, str]]
"""For each module's name: the id of a checkpoint, and the name of a module in it."""


def weight_sources(spec: Spec, start: Checkpoint | None) -> WeightSources:
    """Returns where modules get their first weights from.

    A source is left out if the run starts from a checkpoint whose job had already loaded it.
    """
    loaded = _named_in(start.job.parsed_spec) if start else {}
    return {name: source for name, source in _named_in(spec).items() if loaded.get(name) != source}


def _named_in(spec: Spec) -> WeightSources:
    modules = {name: spec.module(name) for name in spec.named_modules}
    return {
        name: (module.checkpoint, module.checkpoint_module or "")
        for name, module in modules.items()
        if module.checkpoint
    }


def weight_sources_of(job: Job) -> WeightSources:
    return weight_sources(job.parsed_spec, job.start_checkpoint)


def with_source_models(
    checked: Checked,
    start: Checkpoint | None,
    check: Callable[[Any], Checked],
    project: Project | None,
) -> Checked:
    """Gives each warm-started module its source's model settings, and checks the spec again.

    It is an error if the module's spaces or layers then differ from its source's.
    """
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
            modules[name] = _module_with_source(spec, name, found.get(pk), source)
        except ValueError as error:
            problems.error(f"modules.{name}", str(error))
    if problems.errors:
        return checked
    checked = check(spec.to_data() | {"modules": modules})
    if (
        checked.spec
        and knows_networks(checked.spec, checked.agents)
        and not checked.problems.errors
    ):
        ours = layers_of(checked.spec, checked.agents)
        for name, (pk, _) in wanted.items():
            source_run = check(found[pk].job.spec)
            source = modules[name]["checkpoint_module"]
            theirs = source_run.spec
            if not (theirs and knows_networks(theirs, source_run.agents)):
                continue  # Its layers cannot be told here, so the job compares them.
            our_spaces, our_layers = ours[name]
            their_spaces, their_layers = layers_of(theirs, source_run.agents)[source]
            if our_spaces != their_spaces:
                unlike = "spaces"
            elif our_layers and their_layers and our_layers != their_layers:
                unlike = "layers"
            else:
                continue
            message = f"{source} of {found[pk]} has other {unlike}, so its weights do not fit."
            checked.problems.error(f"modules.{name}", message)
    return checked


def _module_with_source(
    spec: Spec, name: str, checkpoint: Checkpoint | None, source: str
) -> dict[str, Any]:
    """Returns a module's entry in the spec, with its source's model settings. Raises ValueError."""
    module = spec.module(name)
    if checkpoint is None:
        causes = "It may have been deleted, or be another project's."
        raise ValueError(f"There is no checkpoint {module.checkpoint}. {causes}")
    if not checkpoint.is_trusted:
        raise ValueError(UNTRUSTED)
    theirs, networks = checkpoint.job.parsed_spec, checkpoint.networks
    source = source or (networks[0] if len(networks) == 1 else name)
    if source not in networks:
        known = f"It has {', '.join(networks[:20])}.{suggest(source, networks)}"
        raise ValueError(f"The checkpoint has no network {source}. Set checkpoint_module. {known}")
    if theirs.algorithm != spec.algorithm:
        raise ValueError(f"The checkpoint is of {theirs.algorithm}, whose networks differ.")
    if shared := theirs.code.shared_modules:
        advice = "Fork that run instead."
        raise ValueError(f"Its modules rely on {', '.join(shared)}, which stays behind. {advice}")
    if theirs.get(observations.NORMALIZE):
        advice = "Fork that run instead."
        raise ValueError(
            f"Its run normalised observations, by a filter that stays behind. {advice}"
        )
    for path, setting in observations.SETTINGS.items():
        if theirs.get(path, setting.default) != spec.get(path, setting.default):
            raise ValueError(f"Its weights were learnt with another {path}.")
    our_model = _model_config(spec, None)
    their_model = _model_config(theirs, source)
    inherited = {key: value for key, value in their_model.items() if our_model.get(key) != value}
    settings = inherited | module.model_config
    return module.to_data() | {"checkpoint_module": source, "model_config": settings}


def _model_config(spec: Spec, module: str | None) -> dict[str, Any]:
    """Returns a module's model settings, or with None the shared ones, defaults included."""
    defaults = {
        path: setting.default
        for path, setting in settings_of(spec.algorithm).items()
        if not setting.ignored
    }
    values = (defaults | spec.values).items()
    shared = {
        path.rpartition(".")[2]: value
        for path, value in values
        if path.startswith(MODEL) and (path in defaults or spec.code.has_own_network)
    }
    return shared | (spec.network_of(module).model_config if module else {})
