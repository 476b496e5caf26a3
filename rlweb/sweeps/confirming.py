"""Runs a sweep's winner and its runner-up again, on seeds that had no part in choosing them.

The best of many noisy scores is partly luck, so the leaderboard overrates its first row.
"""

from dataclasses import dataclass

from django.db.models import F, Max

from rlweb.sweeps import selectors
from rlweb.sweeps.leaderboard import Leaderboard, Standing, leaderboard_of, leaderboards_of
from rlweb.sweeps.models import Sweep

SEEDS = 5
"""By default. With three a side, no difference can be significant."""


def finalists_in(boards: list[Leaderboard]) -> list[list[int]]:
    """Returns the numbers of each environment's winner and runner-up.

    One that was stopped early is no runner-up. A configuration with no rival was not chosen.
    """
    finalists = []
    for board in boards:
        ranked = [standing.configuration for standing in board.standings if standing.rank]
        numbers = [configuration.number for configuration in ranked if not configuration.is_pruned]
        if numbers and len(board.standings) > 1:
            finalists.append(numbers[:2])
    return finalists


def finalists_of(sweep: Sweep) -> list[list[int]]:
    return finalists_in(leaderboards_of(sweep))


def begin(sweep: Sweep, finalists: list[list[int]], seeds: int) -> None:
    """Gives the finalists more seeds. Call it in a transaction that has locked the sweep.

    If they were the finalists before too, the fresh seeds that they had then still count.
    """
    earlier = sweep.confirmation.get("finalists")
    if earlier is None or list(map(set, earlier)) != list(map(set, finalists)):
        last_run = selectors.runs_in(sweep).aggregate(Max("pk"))["pk__max"]
        sweep.confirmation = {"finalists": finalists, "after_run": last_run}
        sweep.save(update_fields=["confirmation"])
    numbers = [number for pair in finalists for number in pair]
    sweep.configurations.filter(number__in=numbers).update(seeds=F("seeds") + seeds, error="")


@dataclass(frozen=True)
class Confirmation:
    env: str
    state: str
    """It is `running`, `confirmed`, `overturned` or `unclear`."""
    sentence: str
    finalists: list[tuple[Standing, Standing]]
    """Each on the seeds that chose it, and on its fresh ones. The winner comes first."""
    metric: str
    is_by_steps: bool


def confirmations_of(sweep: Sweep, boards: list[Leaderboard]) -> list[Confirmation]:
    runs = {
        standing.configuration.number: (board.env, standing.configuration, standing.runs)
        for board in boards
        for standing in board.standings
    }
    confirmations = []
    for numbers in sweep.confirmation.get("finalists", []):
        env, after = runs[numbers[0]][0], sweep.confirmation["after_run"]
        chosen, fresh = (
            leaderboard_of(
                sweep,
                env,
                {
                    configuration: [run for run in own if (run.pk > after) == is_fresh]
                    for _, configuration, own in map(runs.__getitem__, numbers)
                },
            )
            for is_fresh in (False, True)
        )
        finalists = [(_standing(chosen, number), _standing(fresh, number)) for number in numbers]
        state, sentence = _judge(fresh, finalists[0][1])
        by_steps = chosen.is_by_steps or fresh.is_by_steps
        confirmations.append(Confirmation(env, state, sentence, finalists, chosen.metric, by_steps))
    return confirmations


def _standing(board: Leaderboard, number: int) -> Standing:
    return next(row for row in board.standings if row.configuration.number == number)


def _judge(fresh: Leaderboard, winner: Standing) -> tuple[str, str]:
    """Gives no verdict before all runs have ended, since each further look is a further test."""
    if not all(standing.is_complete for standing in fresh.standings):
        return "running", "The fresh seeds are still running."
    if len(fresh.standings) == 1:
        return "unclear", "All others failed or were stopped early, so the winner ran alone."
    lead = fresh.lead()
    if not lead.is_clear:
        return "unclear", f"Not confirmed. {lead.sentence}"
    if fresh.standings[0] is winner:
        return "confirmed", f"Confirmed on fresh seeds: {lead.sentence}"
    return "overturned", f"Overturned on fresh seeds: {lead.sentence}"
