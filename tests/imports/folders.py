"""Trial folders, in few words."""

import json

from rlweb.accounts.services import first_administrator
from rlweb.imports import finding, services
from rlweb.metrics.selectors import series_of
from rlweb.runs.models import Run


def result(number, mean=1.0, began=0, **more):
    clock = {"timestamp": 1e9 + began + number, "time_total_s": began + number * 1.5}
    return {
        "training_iteration": number,
        "episode_reward_mean": mean,
        "timesteps_total": 10 * number,
        **clock,
        **more,
    }


def lines(*results):
    return "".join(json.dumps(each) + "\n" for each in results)


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_bytes(text.encode())


def imported(folder):
    return list(services.import_trials(first_administrator(), finding.find(folder)))


def values(pk, name="return_mean", axis="iteration"):
    x, y = series_of(Run.objects.get(pk=pk), [name], axis)[name]
    return dict(zip(x.tolist(), y.tolist(), strict=True))
