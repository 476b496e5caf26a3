"""A real module behind the policy's HTTP server, in a thread of this process and with no Ray."""

import asyncio
import threading
from contextlib import contextmanager

from tests.builders import spec
from trainer.algorithms import ALGORITHMS
from trainer.external import PolicyClient, web
from trainer.external.acting import Actor
from trainer.external.collecting import Collector
from trainer.external.request_handler import RequestHandler
from trainer.job import wiring
from trainer.spec.observations import is_masked
from trainer.spec.validation.checking import check

KEY = "the key"
BOX, TWO = {"type": "Box", "low": -1, "high": 1, "shape": [2]}, {"type": "Discrete", "n": 2}


def external(algorithm="PPO", sees=BOX, does=TWO, *, top=None, **sections):
    spaces = {"observation_space": sees, "action_space": does}
    small = {"rl_module": {"model_config": {"fcnet_hiddens": [16]}}}
    top = top or {}
    top = top | {"external": spaces | top.get("external", {})}
    return spec(algorithm, "external", top=top, **small | sections)


class Served:
    def __init__(self, data, *, batch=10**9, timeout_s=600):
        checked = check(data)
        made, (agent,) = checked.valid_spec(), checked.agents
        self.runner = wiring.lone_runner(wiring.job_config(made, 0, {}, checked.agents))
        actor = Actor(self.runner, self.runner.module, [agent], is_masked=is_masked(made, agent))
        self.collector, self.ended = Collector(batch, 3, 1), []
        self.handler = RequestHandler(
            actor, ALGORITHMS[made.algorithm], timeout_s, self.collector, self._note
        )
        self.service = web.Service(self.handler, KEY)

    def _note(self, episode, truncated):
        self.terms = episode.ledger.totals(episode.total_return)
        self.ended.append((episode.id, episode.total_return, episode.length, truncated))

    def chunks(self):
        """All that a learner would get."""
        self.collector.cut(even_if_short=True)
        return [c for _ in range(len(self.collector.queue)) for c in self.collector.take()]


@contextmanager
def served(data, **options):
    found, loop = Served(data, **options), asyncio.new_event_loop()
    listener = web.listen("127.0.0.1", None, insists=False)
    found.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    site = loop.run_until_complete(found.service.start(listener))
    (thread := threading.Thread(target=loop.run_forever)).start()
    found.client = PolicyClient(found.url, key=KEY, patience=0)
    try:
        yield found
    finally:
        asyncio.run_coroutine_threadsafe(site.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
