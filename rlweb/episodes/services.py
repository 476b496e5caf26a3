from collections.abc import Sequence

from rlweb.episodes.models import AgentEpisode, Episode, Pairing
from rlweb.runs.models import Job, Run
from rlweb.web.returns import storable
from trainer.report.events import Episodes


def record(run: Run, job: Job, events: Sequence[Episodes]) -> None:
    records = [(event.iteration, each) for event in events for each in event.episodes]
    episodes = Episode.objects.bulk_create(
        Episode(
            run=run,
            job=job,
            number=number,
            iteration=iteration,
            env_steps=each.env_steps,
            length=each.length,
            stored_return=storable(each.total_return),
            evaluation=each.evaluation,
            truncated=each.truncated,
        )
        for number, (iteration, each) in enumerate(records, start=run.episode_count + 1)
    )
    parts = []
    pairings: dict[tuple[object, ...], Pairing] = {}
    for episode, (iteration, each) in zip(episodes, records, strict=True):
        for part in each.agents:
            names = {"agent": part.agent, "module": part.module}
            paid = storable(part.total_return)
            parts.append(
                AgentEpisode(
                    run=run, episode=episode, stored_return=paid, steps=part.steps, **names
                )
            )
            key = (iteration, each.evaluation, part.agent, part.module)
            if key not in pairings:
                pairings[key] = Pairing(
                    job=job, iteration=iteration, evaluation=each.evaluation, **names
                )
            pairings[key].episodes += 1
            pairings[key].steps += part.steps
    AgentEpisode.objects.bulk_create(parts)
    Pairing.objects.bulk_create(pairings.values())
    run.episode_count += len(episodes)
    run.save(update_fields=["episode_count"])
