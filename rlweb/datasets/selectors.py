from rlweb.datasets.models import DataSet
from trainer.spec.building import datasets


def registered() -> dict[str, datasets.DataSet]:
    return {
        dataset.name: datasets.DataSet(str(dataset.location), dataset.columns)
        for dataset in DataSet.objects.order_by("name")
    }
