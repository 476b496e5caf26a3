"""Trains each case in a JSON file, and plays or serves its checkpoint, on one Ray."""

import asyncio
import json
import sys
import traceback
from pathlib import Path

import ray
import torch

from tests.job.continuing import content_of, delivered, loaded
from trainer.external import PolicyClient
from trainer.external.client import PolicyError
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.actors.policy_server import PolicyServer
from trainer.report.calls import Assignment, Endpoint

ONE_EPISODE = {"episodes": 1, "seed": 0, "explore": False}


def assigned(spec, **more):
    return Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={}, **more)


def trained(spec):
    """Returns the last iteration's metrics, and the checkpoint."""
    process = AlgorithmActor()
    process.setup(assigned(spec))
    process.build([])
    try:
        for _ in range(spec["stop"]["iterations"]):
            metrics = process.train()[-1].metrics
        return metrics, content_of(process.save())
    finally:
        process.algorithm.stop()


def stages(spec, checkpoint):
    """The stage is each step's reward, and an episode has one step."""
    evaluating = loaded(assigned(spec, kind="evaluate", options=ONE_EPISODE), checkpoint)
    recording = loaded(assigned(spec, kind="replay", options=ONE_EPISODE), checkpoint)
    exporting = loaded(
        assigned(spec, kind="export", options={"module": "default_policy"}), checkpoint
    )
    return [
        evaluating.evaluate(0, explore=False).episode.total_return,
        list(recording.replay(0, explore=False))[-1].episode.total_return,
        exporting.play(0).get_return(),
    ]


def games(spec, checkpoint):
    def against(opponent):
        options = ONE_EPISODE | {"opponent": opponent}
        player = loaded(assigned(spec, kind="evaluate", options=options), checkpoint)
        return [player.evaluate(seed, explore=False).model_dump() for seed in range(30)]

    return {"greedy": against("main_v1"), "random": against("random")}


def served(spec, checkpoint):
    """Each agent's actions in RLlib's own runner, and from the server for the same observations."""
    options = {"module": "shared"}
    player = loaded(assigned(spec, kind="serve", options=options), checkpoint)
    player.play(0)
    turns = player.playback.get_wrapper_attr("turns")

    def ask(url):
        client, found = PolicyClient(url, key="key", patience=0), {}
        for agent in ("low", "high"):
            episode = client.start_episode(agent=agent)
            found[agent] = [
                client.get_action(episode, turn.observation)[0] for turn in turns[agent]
            ]
        for name, agent in {"refusal": "middle", "unnamed": None}.items():
            try:
                client.start_episode(agent=agent)
            except PolicyError as error:
                found[name] = str(error)
        return found

    async def serve():
        server = PolicyServer()
        endpoint = Endpoint(key="key", host="127.0.0.1")
        await server.setup(assigned(spec, kind="serve", options=options, endpoint=endpoint))
        await server.load(delivered(server, checkpoint))
        found = await asyncio.to_thread(ask, server.url)
        return found | {"agents": (await server.report())[0].agents}

    taken = {agent: [float(turn.action[0]) for turn in turns[agent]] for agent in turns}
    return {"taken": taken, **asyncio.run(serve())}


def outcome_of(case):
    tag = torch.serialization.location_tag
    if case.get("on_a_gpu"):  # The tag is all that tells a GPU's tensor in a pickle.
        torch.serialization.location_tag = lambda storage: "cuda:0"
    try:
        metrics, checkpoint = trained(case["spec"])
    finally:
        torch.serialization.location_tag = tag
    use = {"stages": stages, "games": games, "served": served}.get(case.get("use"))
    return {
        "metrics": metrics,
        "used": use and use(case.get("played_as", case["spec"]), checkpoint),
    }


if __name__ == "__main__":
    outcomes = {}
    ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
    for name, case in json.loads(Path(sys.argv[1]).read_text()).items():
        try:
            outcomes[name] = outcome_of(case)
        except Exception:
            outcomes[name] = {"error": traceback.format_exc()}
    print("\n" + json.dumps(outcomes))
