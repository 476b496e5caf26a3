"""All that can be known of a package without running it."""

from collections.abc import Callable, Collection

from rlweb.packages import definitions, layout, requirements
from trainer.spec.validation.packages import Package, SourceFile

_TAKEN = "Its name is that of a module which jobs need, so they do not get it. Rename it."


def parse(
    name: str, digest: str, paths: Collection[str], content_of: Callable[[str], bytes]
) -> Package:
    hidden = tuple(layout.shadowing(paths))
    modules = layout.modules_in(paths)
    files = {
        path: SourceFile(path, {}, {}, _TAKEN)
        if path.startswith(hidden)
        else definitions.parse(path, content_of(path))
        for path in set(modules.values())
    }
    try:
        error = ""
        skipped = requirements.read(paths, content_of, digest).skipped
    except ValueError as fault:
        error = str(fault)
        skipped = []
    not_installed = (
        f"Not installed, since a job runs on this installation's own: {', '.join(skipped)}."
    )
    return Package(
        name,
        digest,
        {module: files[path] for module, path in modules.items()},
        paths=frozenset(paths),
        hidden=hidden,
        own_trainer=tuple(layout.shadowing_trainer(paths)),
        warnings=[f"{path}: {_TAKEN}" for path in hidden],
        requirements_error=error,
        requirements_warnings=[not_installed] if skipped else [],
    )
