from rlweb.datasets.models import DataSet
from trainer.spec.building import datasets


def registered() -> dict[str, datasets.DataSet]:
    return {
        each.name: datasets.DataSet(str(each.location), each.columns)
        for each in DataSet.objects.order_by("name")
    }
