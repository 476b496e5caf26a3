from rlweb.cluster.client import RayUnavailable, Submission
from rlweb.cluster.placement import Holding
from rlweb.runs.models import Job, Run
from trainer.report.events import BUNDLES_NAME


class Ray:
    """The Jobs API, without the jobs. tests/live has the real one."""

    def __init__(self, nodes):
        self.alive, self.jobs, self.submitted, self.stopped = nodes, {}, [], []
        self.held, self.log = [], ""

    def nodes(self):
        if self.alive is None:
            raise RayUnavailable("Ray does not answer.")
        return self.alive

    def holdings(self):
        return self.held

    def submission(self, submission_id):
        return self.jobs.get(submission_id)

    def has_package(self, name):
        return True

    def submit(self, submission_id, entrypoint, runtime_env):
        self.submitted.append(entrypoint)
        self.jobs[submission_id] = Submission("RUNNING", "")

    def stop(self, submission_id):
        self.stopped.append(submission_id)
        self.jobs[submission_id] = Submission("STOPPED", "")

    def log_tail(self, submission_id, lines):
        return self.log

    def delete(self, submission_id):
        self.jobs.pop(submission_id, None)


def connect(run, ray, placed_on=()):
    """The run's latest job calls rlweb and connects to Ray, which may place its bundles."""
    job = run.jobs.latest("pk")
    Job.objects.filter(pk=job.pk).update(token_digest=f"digest {job.pk}")
    ray.jobs[job.submission_id] = Submission("RUNNING", "", f"ray job {job.pk}")
    ray.held += [Holding(f"ray job {job.pk}", BUNDLES_NAME, node, {"CPU": 1}) for node in placed_on]
    return run


def states():
    return list(Run.objects.order_by("pk").values_list("state", flat=True))
