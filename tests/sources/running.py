"""Takes sources through a job's actors, on one Ray. It starts in a copy of `package`."""

import asyncio
import json
import os
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

import ray
import tree

from tests.job.continuing import content_of, delivered, loaded
from trainer.external import PolicyClient
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.actors.policy_server import PolicyServer
from trainer.job.actors.source_reader import SourceReader
from trainer.job.checkpoints import saving
from trainer.job.driver import failures
from trainer.job.results import Progress
from trainer.report.calls import Assignment, Endpoint
from trainer.sources.capturing import capture
from trainer.spec.blocks.source import Source

TOP, PATH, VARIABLES = Path.cwd(), list(sys.path), dict(os.environ)


def as_a_new_process():
    os.chdir(TOP)
    sys.path[:] = PATH
    os.environ.clear()
    os.environ.update(VARIABLES)


class Run:
    def __init__(self, source, config):
        self.spec, self.built = {"source": source, "config": config}, {}
        self.read = SourceReader().read(self.assigned())
        self.built = self.read.built
        self.spec["algorithm"] = self.built["algorithm"]

    def assigned(self, **more):
        as_a_new_process()
        given = {"seed": 11, "bundles": [], "strategy": "PACK", "datasets": {}}
        return Assignment(spec=self.spec, built=self.built, **given, **more)

    @contextmanager
    def training(self, checkpoint=None, **more):
        actor = AlgorithmActor()
        actor.setup(self.assigned(**more))
        try:
            yield actor, actor.build([], delivered(actor, checkpoint))
        finally:
            if hasattr(actor, "algorithm"):
                actor.algorithm.stop()

    def trained(self, checkpoint=None, **more):
        with self.training(checkpoint, **more) as (actor, started):
            *episodes, latest = [event for _ in range(2) for event in actor.train()]
            played = [one.model_dump() for e in episodes for one in getattr(e, "episodes", ())]
            found = {"config": started.config, "episodes": played, **latest.model_dump()}
            return found, content_of(actor.save())

    def saved_by_the_script(self):
        """Returns the checkpoint that `rlweb run` saves of an Algorithm with nothing added."""
        as_a_new_process()
        captured = capture(Source(**self.spec["source"]))
        algorithm = captured.build(captured.config)
        algorithm.train()
        with tempfile.TemporaryDirectory() as folder:
            saved = saving.write(algorithm, Progress(100), Path(folder), {}, 9).read_bytes()
        algorithm.stop()
        return saved

    def played(self, checkpoint, module):
        options = {"episodes": 1, "seed": 0, "explore": False}
        player = loaded(self.assigned(kind="replay", options=options), checkpoint)
        seeds = [*range(8), *range(8)]
        found = {
            "evaluated": [player.evaluate(s, explore=False).episode.model_dump() for s in seeds],
            "replayed": list(player.replay(0, explore=False))[-1].episode.model_dump(),
        }
        player = loaded(self.assigned(kind="export", options={"module": module}), checkpoint)
        found["exported"] = list(player.export())[-1].model_dump()
        state = player.runner.get_state()["env_to_module_connector"].get("MeanStdFilter", {})
        found["filtered"] = [one["running_stats"][0]["num_pushes"] for one in state.values()]
        player.play(0)
        turns = player.playback.get_wrapper_attr("turns")
        turns = {agent.name: turns[agent.id] for agent in player.chosen_agents}
        found["taken"] = {name: [t.action.tolist() for t in turns[name]] for name in turns}
        return found | {"served": asyncio.run(self.served(checkpoint, module, turns))}

    async def served(self, checkpoint, module, turns):
        def ask(agent):
            client = PolicyClient(server.url, key="key", patience=0)
            episode = client.start_episode(**({"agent": agent} if len(turns) > 1 else {}))
            seen = (turn.observation for turn in turns[agent])
            as_data = (
                tree.map_structure(lambda v: getattr(v, "tolist", lambda: v)(), o) for o in seen
            )
            return [client.get_action(episode, observation) for observation in as_data]

        server, endpoint = PolicyServer(), Endpoint(key="key", host="127.0.0.1")
        await server.setup(
            self.assigned(kind="serve", options={"module": module}, endpoint=endpoint)
        )
        await server.load(delivered(server, checkpoint))
        return {agent: await asyncio.to_thread(ask, agent) for agent in turns}


def outcome_of(case, found):
    run = Run(case["source"], case.get("config", {}))
    found["read"] = run.read.model_dump()
    if case.get("saved_by_the_script"):
        checkpoint = run.saved_by_the_script()
    else:
        found["first"], checkpoint = run.trained()
    if "then" in case:
        run.spec["config"] = case["then"]
        found["then"], _ = run.trained(checkpoint, start_iteration=case.get("start", 2))
    if "module" in case:
        found |= run.played(checkpoint, case["module"])


if __name__ == "__main__":
    cases, outcomes = json.loads(sys.argv[1]), {}
    ray.init(address="local", num_cpus=4, include_dashboard=False)
    VARIABLES.update(os.environ)
    for name, case in cases.items():
        try:
            outcome_of(case, outcomes.setdefault(name, {}))
        except Exception as error:
            reason = failures.explain(error).reason
            outcomes[name] |= {"error": traceback.format_exc(), "reason": reason}
    print("\n" + json.dumps(outcomes))
