"""Runs that report to a real server over HTTP, with no training behind them."""

import json
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from trainer.report import calls, events
from trainer.report.shipper import BATCH_BYTES


def session_with(token):
    session = requests.Session()
    session.trust_env = False
    session.headers.update({"Authorization": f"Bearer {token}", "Content-Type": "application/json"})
    return session


def iterations_of(columns):
    """`columns` has an array for each metric."""
    for index, values in enumerate(zip(*(each.tolist() for each in columns.values()), strict=True)):
        yield events.Iteration(
            iteration=index + 1,
            env_steps=100 * (index + 1),
            wall_time=index / 10,
            metrics=dict(zip(columns, values, strict=True)),
        )


def bodies_of(happened, most_bytes=BATCH_BYTES):
    """Batches as the shipper makes them, the run's end among them."""
    first, lines, size = 1, [], 0
    for event in (*happened, events.Ended(state="finished"), None):
        line = event.model_dump_json().encode() if event else b""
        if lines and (not event or size + len(line) > most_bytes):
            yield b'{"first":%d,"events":[%b]}' % (first, b",".join(lines))
            first, lines, size = first + len(lines), [], 0
        lines.append(line)
        size += len(line)


class Script:
    """Any reply but a success raises."""

    def __init__(self, rlweb, name, **config):
        self.token = token = secrets.token_urlsafe(32)
        about = {"token": token, "name": name, "algorithm": "PPO"}
        about["config"] = json.dumps({"env": "CartPole-v1", **config})
        reply = rlweb.api("POST", "ingest/register", json=about)
        reply.raise_for_status()
        self.run, self.stored = reply.json()["run"], 0
        self._url, self._session = f"{rlweb.url}/api/v1/ingest", session_with(token)

    def post(self, body):
        reply = self._session.post(self._url, data=body, timeout=60)
        reply.raise_for_status()
        self.stored = reply.json()["stored"]

    def send(self, *happened):
        self.post(calls.Batch(first=self.stored + 1, events=list(happened)).model_dump_json())


def reported(rlweb, name, columns, **config):
    """The id of a finished run that has these points."""
    script = Script(rlweb, name, **config)
    for body in bodies_of(iterations_of(columns)):
        script.post(body)
    return script.run


def crowd(rlweb, seconds, writers=50, readers=20):
    """Each writer reports 100 metrics and 5 episodes a second, and each reader asks twice a second.

    Returns the points and episodes that are not as they were sent, and the seconds of each call.
    """
    scripts = [Script(rlweb, f"writer {index}") for index in range(writers)]
    taken, ended = {"write": [], "read": []}, threading.Event()
    part = events.AgentRecord(agent="a", module="m", total_return=1, steps=1)
    played = events.EpisodeRecord(
        env_steps=1, length=1, total_return=1, evaluation=False, truncated=False, agents=[part]
    )

    def logged(run, number):
        return {f"m{index}": float(run + number * index) for index in range(100)}

    def write(script):
        began = time.monotonic() + script.run % writers / writers
        for n in range(1, seconds + 1):
            time.sleep(max(began + n - (asked := time.monotonic()), 0))
            asked = time.monotonic()
            script.send(
                events.Episodes(iteration=n, episodes=[played] * 5),
                events.Iteration(
                    iteration=n, env_steps=n, wall_time=n, metrics=logged(script.run, n)
                ),
            )
            taken["write"].append(time.monotonic() - asked)
        script.send(events.Ended(state="finished"))

    def read(index):
        session, run = session_with(rlweb.token), scripts[index].run
        routes = [
            "series?metric=m1&" + "&".join(f"run={each.run}" for each in scripts),
            f"series?run={run}&" + "&".join(f"metric=m{n}" for n in range(8)),
            f"runs/{run}/episodes",
            f"runs/{run}",
            "runs?limit=50",
        ]
        while not ended.wait(0.5):
            index += 1
            reply = session.get(f"{rlweb.url}/api/v1/{routes[index % len(routes)]}", timeout=60)
            reply.raise_for_status()
            taken["read"].append(reply.elapsed.total_seconds())

    with ThreadPoolExecutor(writers + readers) as pool:
        reading = pool.map(read, range(readers))
        try:
            list(pool.map(write, scripts))
        finally:
            ended.set()
        list(reading)
    lost = 0
    for run in (each.run for each in scripts):
        rows = {row["iteration"]: row for row in rlweb.metrics(run)}
        for n in range(1, seconds + 1):
            lost += sum(rows.get(n, {}).get(k) != v for k, v in logged(run, n).items())
        lost += abs(5 * seconds - len(rlweb.episodes(run, limit=1000)))
    return lost, taken
