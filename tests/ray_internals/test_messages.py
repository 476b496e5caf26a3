"""Each fails when an upgrade of Ray changes a text that trainer.ray_internals.messages knows.

`tests/live/test_ray_messages.py` has those of the Jobs API.
"""

import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from tests.installation import with_own_ray
from trainer import ray_internals
from trainer.ray_internals import messages
from trainer.user_code import FOLDER_PREFIX, exit_as_error


def test_sampling_with_the_main_processs_runner_that_has_no_environment():
    config = PPOConfig().environment("CartPole-v1")
    spaces = SingleAgentEnvRunner(config=config).get_spaces()
    config.env_runners(num_env_runners=1)
    runner = SingleAgentEnvRunner(config=config, spaces=spaces, worker_index=0)
    with pytest.raises(ValueError) as raised:  # noqa: PT011  (its text is what is tested)
        runner.sample()
    assert messages.has_no_env_runner(raised.value)
    assert not messages.has_only_empty_bundles(raised.value)


def test_a_config_that_asks_for_no_resources():
    config = PPOConfig().env_runners(num_env_runners=0).resources(num_cpus_for_main_process=0)
    config.learners(num_cpus_per_learner=0)
    with pytest.raises(ValueError) as raised:  # noqa: PT011
        config.algo_class.default_resource_request(config)
    assert messages.has_only_empty_bundles(raised.value)
    assert not messages.has_no_env_runner(raised.value)


def test_a_thread_that_dies_announces_a_crash(monkeypatch, capsys):
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()
    assert messages.announces_a_crash(capsys.readouterr().err)


@pytest.mark.parametrize(
    ("source", "raised"),
    [
        ("import sys; sys.exit(1)", RuntimeError),
        ("import ray; ray._raylet.raise_sys_exit_with_custom_error_message('SIGTERM')", SystemExit),
    ],
)
def test_only_an_exit_of_the_packages_own_becomes_an_error(source, raised):
    with pytest.raises(raised), exit_as_error():
        exec(compile(source, f"/tmp/{FOLDER_PREFIX}ab12/world.py", "exec"))


@given(st.lists(st.text(st.characters(exclude_characters="\n[")), min_size=1))
def test_any_relayed_lines_are_read_back_as_printed(lines):
    log = "\n".join(f"(Runner(env=a) pid=7, ip=10.0.0.2) {line}" for line in lines)
    assert messages.as_printed(log) == "\n".join(lines)


@pytest.fixture(scope="module")
def said():
    return with_own_ray(["-m", "tests.ray_internals.failing"])


@pytest.mark.full
@pytest.mark.ray
class TestOnACluster:
    def test_an_algorithm_that_can_build_no_runner_is_told_from_another_index_error(self, said):
        assert said["built_no_env_runner"] == [True, False]

    def test_the_line_above_a_remote_traceback_is_known(self, said):
        text = messages.without_colours(said["failed"])
        (header,) = filter(messages.names_a_task, text.splitlines())
        assert "Plain.fail" in header
        assert "\x1b" in said["failed"]
        assert "\x1b" not in text

    def test_rays_error_for_a_failed_constructor_is_told_from_its_cause(self, said):
        names = [line.partition(":")[0] for line in said["died"].splitlines() if "Error: " in line]
        wrappers = [messages.is_a_wrapper(name.rpartition(".")[2]) for name in names]
        assert dict(zip(names, wrappers, strict=True)) == {
            "ray.exceptions.ActorDiedError": True,
            "KeyError": False,
        }

    def test_an_exit_on_a_signal_is_rays_own(self, said):
        assert messages.is_rays_own_file(said["exits_in"])
        assert not messages.is_rays_own_file(__file__)

    def test_what_ray_adds_to_relayed_lines_is_taken_off(self, said):
        log = messages.without_colours(said["log"])
        assert "the same line\n" in log
        assert messages.as_printed(log).splitlines().count("the same line") == 2

    def test_a_runners_crash_is_found_with_its_traceback(self, said):
        (report,) = messages.crash_reports(messages.without_colours(said["log"]))
        assert report.startswith("Traceback (most recent call last):")
        assert "\nZeroDivisionError: division by zero" in report

    def test_a_resources_name_gives_its_bundle(self, said):
        resources = set(map(ray_internals.parse_resource, said["held"]))
        assert {("CPU", True, 1), ("CPU", True, None)} <= resources
        assert ray_internals.parse_resource("CPU") == ("CPU", False, None)
