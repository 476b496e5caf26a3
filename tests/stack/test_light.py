"""The light distribution in a new environment with an older Ray, against a web server alone."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from rlweb.accounts.models import Token
from rlweb.accounts.services import issue_token
from rlweb.runs.models import Run
from rlweb.stack import ray_head
from tests.builders import default_project
from tests.files import write_files
from tests.installation import ROOT
from tests.stack.test_installing import call

pytestmark = pytest.mark.full

OLDER_RAY = os.environ.get("OLDER_RAY", "2.45.0")
TORCH = ("torch", "torch-*", "torchgen", "functorch", "sympy", "mpmath", "networkx")

TUNED = """
import json, sys, ray
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole
from trainer import BATCH

ray.init(address="local", num_cpus=2, include_dashboard=False)
config = PPOConfig().training(lr=0.002, train_batch_size_per_learner=BATCH, num_epochs=1)
config.environment(MultiAgentCartPole, env_config={"num_agents": 2}).env_runners(num_env_runners=1)
config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
keeping = tune.RunConfig(
    stop={"training_iteration": 3},
    storage_path=sys.argv[1],
    verbose=0,
    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
)
(trial,) = tune.Tuner("PPO", param_space=config, run_config=keeping).fit()
print(json.dumps([ray.__version__, trial.metrics_dataframe["env_runners/num_episodes"].sum()*1.0]))
"""

OWN_LOOP = """
import json, sys, ray
from ray.rllib.algorithms.ppo import PPOConfig
from trainer.reporter import reporter

ray.init(address="local", num_cpus=1, include_dashboard=False)
config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
config.training(train_batch_size_per_learner=200, num_epochs=1).callbacks(reporter(name="mine"))
algorithm = config.build_algo()
played = sum(algorithm.train()["env_runners"]["num_episodes"] for _ in range(3))
algorithm.save_to_path(sys.argv[1])
print(json.dumps([ray.__version__, float(played)]))
"""


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The `bin` of a new environment that has nothing but the light distribution."""
    venv = tmp_path_factory.mktemp("light")
    call(sys.executable, "-m", "venv", venv)
    call(venv / "bin/pip", "install", ROOT / "trainer", env=_without_pythonpath())
    return venv / "bin"


@pytest.fixture(scope="module")
def with_older_ray(light, pytestconfig):
    """Ray is kept from one test run to the next, and torch is the tests' own."""
    packages = pytestconfig.cache.mkdir(f"ray-{OLDER_RAY}")
    if not (packages / "torch").exists():
        wanted = (f"ray[rllib]=={OLDER_RAY}", "jinja2", "pillow")
        call(light / "pip", "install", "--target", packages, *wanted)
        for pattern in TORCH:
            for path in Path(sysconfig.get_path("purelib")).glob(pattern):
                (packages / path.name).symlink_to(path)
    (site,) = light.parent.glob("lib/*/site-packages")
    (site / "older_ray.pth").write_text(str(packages))
    return light


@pytest.fixture
def server(live_server, admin):
    default_project()
    token = issue_token(Token(user=admin, name="light"))
    return {"RLWEB_URL": live_server.url, "RLWEB_TOKEN": token}


def _without_pythonpath():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run_script(folder, *command, **variables):
    """Returns the number of episodes that the script says it has played."""
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        settings = ray_head.environment(Path(runtime), "0" * 64)
        settings |= {"OMP_NUM_THREADS": "1", "RAY_TMPDIR": runtime, "PYTHONPATH": ""}
        done = subprocess.run(
            [*command, folder / "saved"],
            cwd=folder,
            env=settings | variables,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr[-5000:]
    version, played = json.loads([n for n in done.stdout.splitlines() if n[:2] == '["'][-1])
    assert version == OLDER_RAY
    return played


def the_run(played):
    run = Run.objects.get()
    assert (run.state, run.iteration, run.job.episodes.count()) == ("finished", 3, played)
    assert played > 0
    assert run.job.checkpoints.get().iteration == 3
    return run


def test_it_brings_no_ray_and_no_django_and_has_the_policy_client(light, tmp_path):
    installed = call(light / "pip", "freeze", "--path", *light.parent.glob("lib/*/site*"))
    assert "rlweb-light" in installed
    assert not {"ray", "torch", "django"} & {n.split("==")[0] for n in installed.lower().split()}
    imports = "import sys; from trainer.external import PolicyClient; print('ray' in sys.modules)"
    assert call(light / "python", "-c", imports, cwd=tmp_path) == "False\n"


@pytest.mark.ray
def test_an_unedited_tune_script_is_reported_live(with_older_ray, server, tmp_path):
    write_files(tmp_path, {"train.py": TUNED, "trainer.py": "BATCH = 200"})
    run = the_run(
        run_script(tmp_path, with_older_ray / "rlweb", "report", "train.py", "--", **server)
    )
    assert run.name.startswith("train: PPO_")
    assert run.spec["config"]["training"]["lr"] == 0.002
    assert run.metrics.filter(name="module_return_mean/p1").exists()
    saved = b"".join(path.read_bytes() for path in (tmp_path / "saved").rglob("*.pkl"))
    assert (len(saved) > 0, b"rlweb_trainer." in saved) == (True, False)


@pytest.mark.ray
@pytest.mark.parametrize("by_command", [True, False])
def test_a_script_with_the_callback_is_one_run_through_sync(
    with_older_ray, server, tmp_path, by_command
):
    write_files(tmp_path, {"train.py": OWN_LOOP})
    rlweb, python = with_older_ray / "rlweb", with_older_ray / "python"
    command = (rlweb, "report", "train.py", "--") if by_command else (python, "train.py")
    played = run_script(tmp_path, *command, RLWEB_OFFLINE="runs", **server)
    assert not Run.objects.exists()
    written = (path.read_bytes() for path in (tmp_path / "runs").rglob("*.*") if path.is_file())
    assert not any(server["RLWEB_TOKEN"].encode() in content for content in written)
    for news in ("new events", "nothing new"):
        assert news in call(rlweb, "sync", tmp_path / "runs", env=_without_pythonpath() | server)
        the_run(played)
