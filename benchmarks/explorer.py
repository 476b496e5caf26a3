"""The explorer and the matrix with a million episodes in a run, against ten thousand."""

import os
import random
import sys
import tempfile
import time
from statistics import median
from typing import Any

PER_ITERATION, SNAPSHOTS, REPEATS = 100, 10, 15


def pages(iterations: int) -> dict[str, str]:
    middle = f"iteration_min={iterations * 3 // 10 + 1}&iteration_max={iterations * 6 // 10}"
    steps = f"env_steps_min={iterations * 200}&env_steps_max={iterations * 400}"
    region = f"{steps}&return_min=30&return_max=50"
    return {
        "First page": "episodes",
        "Sorted by return": "episodes?sort=-return",
        "A module against an opponent, lost": "episodes?module=main&opponent=random&outcome=loss",
        "A module that played only early on": "episodes?module=main_v1",
        "Low returns, which came only early on": "episodes?return_max=8",
        "Truncated, 1 in 200": "episodes?truncated=true",
        "A number in the info, and an agent": "episodes?agent=b&module=main&info=score&info_min=9",
        "A region of the chart": f"episodes?{region}",
        "A range of iterations, sorted by length": f"episodes?{middle}&sort=-length",
        "Nothing matches": "episodes?length_min=5000",
        "The charts of the first page": "episodes/charts?y=agent_return",
        "A matrix cell's episodes": "episodes?module=main&opponent=random",
        "The first count of a module's losses": "episodes/count?module=main&outcome=loss",
        "The first count of a region of the chart": f"episodes/count?{region}",
        "Matrix": "matchups",
        "Matrix of a range of iterations": f"matchups?{middle}",
    }


def league(episodes: int) -> Any:
    """Stored through ingest. Returns rise, and the opponent is random or the latest snapshot."""
    from tests.builders import DUEL, episode, iteration, report, stored_run
    from trainer.report import events

    rng, run, iterations = random.Random(0), stored_run(top=DUEL), episodes // PER_ITERATION
    for first in range(1, iterations + 1, 20):
        batch = []
        for number in range(first, first + 20):
            progress, played = number / iterations, []
            for _ in range(PER_ITERATION):
                rival = rng.choice(["random", f"main_v{int(progress * SNAPSHOTS * 0.999) + 1}"])
                sides = [
                    ("main", 50 * progress + rng.gauss(2, 3)),
                    (rival, 50 * progress + rng.gauss(0, 3)),
                ]
                rng.shuffle(sides)
                played.append(
                    episode(
                        agents=[(agent, *side) for agent, side in zip("ab", sides, strict=True)],
                        length=rng.randint(5, 200),
                        env_steps=1000 * number,
                        truncated=rng.random() < 0.005,
                        info={"score": rng.randint(0, 9)},
                    )
                )
            batch += [events.Episodes(iteration=number, episodes=played), iteration(number)]
        report(run, *batch)
    return run


def main(most: int) -> None:
    import django

    django.setup()
    from django.test import Client

    from rlweb.accounts.services import first_administrator
    from rlweb.runs.models import Run
    from rlweb.stack import preparation

    preparation.migrate()
    (client := Client(SERVER_NAME="localhost")).force_login(first_administrator())
    began = time.monotonic()
    runs = list(Run.objects.order_by("pk")) or [league(10_000), league(most)]
    print(f"Stored in {time.monotonic() - began:.0f} s")
    for title in pages(1):
        seconds: list[list[float]] = [[], []]
        for _ in range(REPEATS):
            for run, noted in zip(runs, seconds, strict=True):
                began = time.perf_counter()
                assert (
                    client.get(f"/runs/{run.pk}/{pages(run.iteration)[title]}").status_code == 200
                )
                noted.append(time.perf_counter() - began)
        small, large = (1000 * median(each) for each in seconds)
        print(f"| {title} | {small:.0f} ms | {large:.0f} ms | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RLWEB_DATA_DIR"] = sys.argv[1] if sys.argv[1:] else folder
        os.environ["DJANGO_SETTINGS_MODULE"] = "rlweb.settings"
        main(int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
