from django.db.models import Q, QuerySet

from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import projects_of, sources_of
from rlweb.datasets.models import DataSet
from trainer.spec.building import datasets


def datasets_of(user: User) -> QuerySet[DataSet]:
    return DataSet.objects.filter(Q(project=None) | Q(project__in=projects_of(user)))


def usable_in(project: Project | None) -> QuerySet[DataSet]:
    """Returns those that the project's runs may learn from. None is for a command on the server."""
    found = DataSet.objects.filter(Q(project=None) | Q(project__in=sources_of(project)))
    return found.order_by("name")


def registered(project: Project | None = None) -> dict[str, datasets.DataSet]:
    """Returns the same by name, as a spec is checked against them."""
    return {dataset.name: _for_specs(dataset) for dataset in usable_in(project)}


def _for_specs(dataset: DataSet) -> datasets.DataSet:
    if not (told := dataset.recording):
        return datasets.DataSet(str(dataset.location), dataset.columns)
    recorded = datasets.Recorded(
        observations=told["observations"], actions=told["actions"], packed=told["packed"]
    )
    return datasets.DataSet(dataset.file_name, dataset.columns, recorded)
