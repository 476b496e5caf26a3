"""Each kind of checkpoint that a release wrote is still evaluated, exported and resumed."""

import io
import pickle
import shutil
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from packaging.version import Version

from tests.installation import Installation
from tests.releases.keep_checkpoints import wait_as_a_client
from tests.releases.test_promises import RELEASES, each_release
from trainer.report.foreign import MODULES, NORMALIZER

pytestmark = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="Their pickles hold the bytecode of Python 3.11."
)

KINDS = {
    "self-play with masks": ("0.1.0", "main"),
    "normalised and stacked": ("0.1.0", "default_policy"),
    "learner queue": ("0.1.0", "default_policy"),
    "external": ("0.1.0", "default_policy"),
    "replay buffer": ("0.2.0", "default_policy"),
    "central critic and mapping function": ("0.2.0", "listener"),
    "recorded data": ("0.2.0", "default_policy"),
}
"""Each kind has the first release that kept one, and a module that learns."""


def kinds_of(release):
    return [kind for kind, (first, _) in KINDS.items() if Version(first) <= Version(release.name)]


@each_release
def test_every_class_that_its_checkpoints_name_is_still_there(release):
    loaded = 0
    with tarfile.open(release / "checkpoints.tar.xz") as folder:
        for member in (member for member in folder if member.name.endswith(".zip")):
            with zipfile.ZipFile(folder.extractfile(member)) as checkpoint:
                for name in (name for name in checkpoint.namelist() if name.endswith(".pkl")):
                    pickle.loads(checkpoint.read(name))
                    loaded += 1
    assert loaded > 10 * len(kinds_of(release))


@pytest.fixture(scope="module")
def rlweb(request, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("release")) as rlweb:
        shutil.unpack_archive(request.param / "checkpoints.tar.xz", rlweb.data)
        yield rlweb.start(cpus=4)


def archive_of(rlweb, checkpoint):
    content = rlweb.api("GET", f"checkpoints/{checkpoint['id']}/file").content
    return zipfile.ZipFile(io.BytesIO(content))


def largest_layer(archive, module):
    state = pickle.loads(archive.read(f"{MODULES}/{module}/module_state.pkl"))
    return state[max(sorted(state), key=lambda name: state[name].size)].ravel()


def observations_seen(archive):
    """Returns the count behind the normaliser's mean."""
    state = pickle.loads(archive.read(f"env_runner/env_to_module_connector/{NORMALIZER}/state.pkl"))
    (of_agent,) = state.values()
    return of_agent["running_stats"][0]["num_pushes"]


@pytest.mark.ray
@pytest.mark.stress
@pytest.mark.parametrize(
    ("rlweb", "kind"),
    [(release, kind) for release in RELEASES for kind in kinds_of(release)],
    indirect=["rlweb"],
    ids=lambda value: getattr(value, "name", value),
    scope="module",
)
def test_its_checkpoint_is_evaluated_exported_and_resumed(rlweb, kind):
    _, module = KINDS[kind]
    (before,) = (run for run in rlweb.api("GET", "runs").json()["results"] if run["name"] == kind)
    latest = max(before["checkpoints"], key=lambda checkpoint: checkpoint["iteration"])
    route = f"checkpoints/{latest['id']}"
    if kind != "external":  # It has no environment to be evaluated in.
        evaluation = rlweb.job(f"{route}/evaluations", episodes=2)
        assert evaluation["state"] == "finished", evaluation["reason"]
    export = rlweb.job(f"{route}/exports", module=module)
    assert export["state"] == "finished", export["reason"]

    further = {"stop": {"iterations": before["iteration"] + 1}, "checkpoint": latest["id"]}
    assert rlweb.api("POST", f"runs/{before['id']}/resume", json=further).ok
    run = wait_as_a_client(rlweb, before["id"])
    assert run["state"] == "finished", run["reason"]
    assert [job["start_iteration"] for job in run["jobs"]] == [None, latest["iteration"]]
    assert run["env_steps"] > before["env_steps"]

    # A resumed job has another seed, so a network that began afresh would be unlike the old one.
    newest = max(run["checkpoints"], key=lambda checkpoint: checkpoint["iteration"])
    then, now = (archive_of(rlweb, checkpoint) for checkpoint in (latest, newest))
    assert np.corrcoef(largest_layer(then, module), largest_layer(now, module))[0, 1] > 0.8
    if "normalised" in kind:
        assert observations_seen(now) > observations_seen(then) > 0
    if kind == "replay buffer":
        log = rlweb.api("GET", f"runs/{run['id']}/log").text
        assert f"The replay buffer is restored, with {before['env_steps']:,} env steps." in log
