"""Trains each spec in a JSON object, and resumes it with its replay buffer, whole and damaged."""

import json
import sys

import ray

from tests.job.continuing import content_of
from trainer.job.main_process import MainProcess
from trainer.report.events import Assignment


def built(spec, checkpoint=None):
    process = MainProcess()
    process.look(Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={}))
    process.build([], checkpoint)
    return process


def learns_at_once(process):
    learnt = any(name.endswith("total_loss") for name in process.train()[-1].metrics)
    process.algorithm.stop()
    return learnt


def resumed(spec):
    first = built(spec)
    for _ in range(3):
        first.train()
    checkpoint, buffer = content_of(first.save()), content_of(first.save_buffer())
    found = {"held": first.algorithm.local_replay_buffer.get_num_timesteps()}
    first.algorithm.stop()
    for name, content in (("whole", buffer), ("damaged", buffer[100:])):
        process = built(spec, checkpoint)
        process.receive_buffer(content[:50], 0)
        process.receive_buffer(content[50:], 50)
        found[name] = [process.restore_buffer(), learns_at_once(process)]
    return found


if __name__ == "__main__":
    ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
    specs = json.loads(sys.argv[1])
    print("\n" + json.dumps({name: resumed(spec) for name, spec in specs.items()}))
