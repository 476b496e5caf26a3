"""A project with one of everything in it, and people who stand in each relation to it."""

from types import SimpleNamespace

from django.contrib.auth.models import Permission
from django.utils import timezone

from rlweb.accounts import services
from rlweb.accounts.models import Membership, Project, Token, User
from rlweb.checks import services as checks
from rlweb.comparing.models import SavedView
from rlweb.experiments.services import save_preset
from rlweb.packages.archives import read_zip
from rlweb.packages.services import bring
from rlweb.policies import services as policies
from rlweb.policies.models import OnnxModel, Replay
from rlweb.reports import services as reports
from rlweb.runs.models import Job, Run
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.runs.services import actions as runs
from rlweb.scripts.services import actions as scripts
from rlweb.sweeps import services as sweeps
from tests.builders import (
    checkpoint,
    data_set,
    default_project,
    episode,
    iteration,
    report,
    spec,
    start,
    started,
)
from tests.files import zipped
from tests.media.builders import log_media
from tests.outputs.builders import written
from trainer.report import events

HUSH = "hush"
"""In the name of all that the project holds."""
JOB_TOKEN = "j" * 40


def person(name, project=None, role=None):
    user = User.objects.create_user(name)
    user.user_permissions.add(Permission.objects.get(codename="bring_code"))
    if role:
        Membership.objects.create(project=project, user=user, role=role)
    return user


def build():
    project = Project.objects.create(name=f"{HUSH} project")
    world = SimpleNamespace(project=project, outsider=person("outsider"))
    for role in ("viewer", "member", "owner"):
        setattr(world, role, person(role, project, role))
    for user in (world.outsider, world.viewer, world.member, world.owner):
        user.memberships.create(project=default_project())
    user = world.member
    data = spec(environment={"env_config": {"sutton_barto_reward": True}}, top={"name": HUSH})
    run = start(runs.launch(user, data, project=project)[0])
    played = events.Episodes(iteration=1, episodes=[episode(agents=[(HUSH, HUSH, 1.0)])])
    report(
        run,
        played,
        iteration(1, {HUSH: 1.0}, return_mean=1.0),
        *checkpoint(),
        events.Log(text=HUSH),
    )
    world.media_track = log_media(run, {1: {HUSH: [HUSH, 1j]}}).media_tracks.get()
    world.media_item = world.media_track.items.get()
    world.file = written(run.job, f"{HUSH}.txt", HUSH.encode())
    report(run, events.Ended(state="stopped"))
    run.jobs.update(token_digest=services.digest(JOB_TOKEN))
    saved = world.checkpoint = latest_checkpoint_of(run)
    world.run, world.episode = run, run.episodes.get()
    playing = {"episodes": 1, "seed": 0, "explore": False}
    world.evaluation = policies.play(user, saved, Job.Kind.EVALUATE, **playing)
    world.recording = policies.play(user, saved, Job.Kind.REPLAY, **playing)
    world.export, world.server = policies.export(user, saved), policies.serve(user, saved)
    serving = {
        "url": "http://127.0.0.1:1",
        "example": [0.0],
        "is_waiting": True,
        "last_refusal": "",
    }
    counts = dict.fromkeys(("open_episodes", "ended_episodes", "expired_episodes", "refused"), 0)
    Job.objects.filter(pk=world.server.pk).update(state="running", serving=serving | counts)
    world.replay = Replay.objects.create(
        job=world.recording, seed=0, length=1, agents=[], trace=saved.path, video=saved.path
    )
    described = {"module": "default_policy", "inputs": [], "outputs": [{"path": []}]}
    findings = {"observations": 1, "differing": 0, "largest_difference": 0}
    OnnxModel.objects.create(
        job=world.export, path=saved.path, size=1, description=described, **findings
    )
    world.dataset_job = policies.record_data_set(user, saved, name=HUSH, episodes=1)
    report(run, *data_set(), events.Ended(state="finished"), job=started(world.dataset_job))
    world.dataset = world.dataset_job.recorded.dataset
    world.sweep = sweeps.launch(user, data | {"seeds": 2}, project=project)[0]
    Run.objects.filter(trial__isnull=False).update(
        iteration=1, return_mean=1.0, created_at=timezone.now()
    )
    world.deleted = runs.launch(user, data, project=project)[0]
    runs.stop(world.deleted, user)
    runs.delete(world.deleted, user)
    world.preset = save_preset(user, data, project)
    world.check = checks.start(user, data, project)
    world.setup_test = checks.start_setup_test(user, data, project)
    Job.objects.filter(pk=world.setup_test.job_id).update(state="finished")
    world.view = SavedView.objects.create(project=project, name=HUSH, page="runs")
    bring(user, f"{HUSH}-code", read_zip(zipped({f"{HUSH}.py": b""})), project)
    launched = {"source": {"script": f"{HUSH}.py"}, "code": {"package": f"{HUSH}-code"}}
    world.script = scripts.launch(user, launched, project)
    replay = f"{HUSH}\n\n```rlweb replay\nreplay: {world.replay.pk}\n```"
    world.report = reports.create(user, project, HUSH, replay)
    world.frozen_block = reports.freeze(reports.copy(world.report, user), user).frozen_blocks.get()
    world.token = Token(user=user, name=HUSH, is_read_only=True)
    world.read_only = services.issue_token(world.token)
    return world
