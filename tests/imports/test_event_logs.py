"""TensorBoard's event files, as Stable-Baselines3, CleanRL and Tune write them, and our own."""

import io
import math
import shutil
import zipfile
from statistics import fmean

import numpy as np
import pytest
from django.core.management import call_command
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from torch.utils.tensorboard import SummaryWriter

from rlweb.imports.event_logs import reading
from rlweb.imports.event_logs.reading import Contents, EventLog, Point
from rlweb.imports.event_logs.results import iterations_of
from rlweb.metrics.selectors import names_of, series_of
from rlweb.runs.models import Run
from rlweb.web.errors import InvalidInput
from tests.builders import iteration, report, spec, stored_run
from tests.imports.folders import imported, lines, result, values, write
from trainer.conversion.results import BadTrial

pytestmark = pytest.mark.django_db
SB3, CLEANRL = "rollout/ep_rew_mean", "charts/episodic_return"
TABLE = "|param|value|\n|-|-|\n|exp_name|ppo_atari|\n|seed|3|\n|env_id|Pong-v5|\n|lr|2.5e-05|"


def log(folder, *points, table=None, suffix=""):
    """Each point is a tag, a value and a step."""
    with SummaryWriter(folder, filename_suffix=suffix) as writer:
        if table:
            writer.add_text("hyperparameters", table)
        for point in points:
            writer.add_scalar(*point)
    return folder


def in_tensorboard(folder):
    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    tags = reader.Tags()["scalars"]
    return {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in tags}


def stored(pk, name):
    x, y = series_of(Run.objects.get(pk=pk), [name], "env_steps")[name]
    return list(zip(x.tolist(), y.tolist(), strict=True))


def notes(pk):
    return " ".join(Run.objects.get(pk=pk).imported.notes)


def posted(api, folder, query=""):
    archive = shutil.make_archive(folder.with_name("zipped"), "zip", folder)
    with open(archive, "rb") as file:  # noqa: PTH123
        reply = api.post(f"/api/v1/imports{query}", file.read(), content_type="application/zip")
    return reply.json()


def test_a_real_stable_baselines3_run_imports_to_what_tensorboard_reads(tmp_path, signed_in):
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.monitor import Monitor

    folder = tmp_path / "CartPole-v1" / "PPO_1"
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=128, n_epochs=1, seed=0)
    model.set_logger(configure(str(folder), ["csv", "tensorboard"]))
    evaluating = EvalCallback(Monitor(gymnasium.make("CartPole-v1")), None, None, 1, 300, verbose=0)
    model.learn(1024, evaluating).logger.close()

    (outcome,) = imported(tmp_path)
    expected = in_tensorboard(folder)
    assert len(expected) > 10
    assert {tag: stored(outcome.run, tag) for tag in expected} == expected
    assert stored(outcome.run, "return_mean") == expected[SB3]
    assert stored(outcome.run, "length_mean") == expected["rollout/ep_len_mean"]
    assert stored(outcome.run, "evaluation_return_mean") == expected["eval/mean_reward"]
    run = Run.objects.get()
    assert (run.name, run.algorithm, run.env) == ("CartPole-v1/PPO_1", "SB3 PPO", "CartPole-v1")
    assert (run.env_steps, run.return_mean) == expected[SB3][-1]
    for page in (f"/runs/{run.pk}", f"/runs/{run.pk}/diagnosis", "/", f"/compare?run={run.pk}"):
        assert signed_in.get(page, follow=True).status_code == 200, page
    for page in (f"/runs/new/edit?run={run.pk}", f"/api/v1/runs/{run.pk}/spec?format=py"):
        assert signed_in.get(page).status_code < 500, page


def test_baselines_share_a_verdict_with_our_runs(tmp_path, api):
    for seed in range(4):
        log(tmp_path / "logs" / f"PPO_{seed}", (SB3, 10 + seed, 100), (SB3, 20 + seed, 200))
        ours = stored_run(f"ours {seed}", top=spec(debugging={"seed": seed}))
        report(ours, iteration(1, return_mean=10), iteration(2, return_mean=90 + seed))
    assert imported(tmp_path / "logs")[0].news.endswith("import it again with its environment.")
    first = posted(api, tmp_path / "logs")["runs"]
    assert "give the environment's id" in notes(first[0])

    assert posted(api, tmp_path / "logs", "?env=CartPole-v1")["runs"] == first
    posted(api, tmp_path / "logs")  # That does not forget the environment.
    assert not notes(first[0])
    verdict = api.get("/api/v1/verdict?group=algorithm&q=env=CartPole-v1").json()
    assert verdict["sentence"].startswith("At 200 env steps, PPO is better than SB3 PPO")


def test_cleanrls_episodes_become_means_over_a_hundred(tmp_path):
    returns = [500, *range(149)]
    points = [(CLEANRL, value, 8 * (number // 2 + 1)) for number, value in enumerate(returns)]
    final_evaluation = [("eval/episodic_return", 7, number) for number in range(3)]
    log(tmp_path / "Pong-v5__x__3__17", *points, *final_evaluation, table=TABLE)
    (outcome,) = imported(tmp_path)
    assert stored(outcome.run, CLEANRL) == [(step, value) for _, value, step in points]
    means = [fmean(returns[max(end - 100, 0) : end]) for end in range(1, 151)]
    assert [mean for _, mean in stored(outcome.run, "return_mean")] == pytest.approx(means)
    run = Run.objects.get()
    assert (run.algorithm, run.env, run.seed) == ("CleanRL PPO", "Pong-v5", 3)
    assert run.best_return == pytest.approx(means[-1])  # The lucky first episode is no best mean.
    assert run.setting_values.get(path="params.lr").number == 2.5e-05
    assert not notes(run.pk)


def test_what_is_logged_last_under_an_early_step_does_not_move_the_clock():
    episodes = [Point(step, CLEANRL, 1, seconds=step) for step in (2, 20, 30)]
    evaluation = [Point(number, "eval/episodic_return", 7, seconds=90) for number in range(4)]
    results = iterations_of(Contents([episodes + evaluation], tags={CLEANRL}))
    assert [found.wall_time for found in results if CLEANRL in found.metrics] == [2, 20, 30]


def test_a_baselines_group_is_named_only_by_what_its_algorithm_leaves_open(tmp_path, api):
    for depth in (1, 2):
        log(tmp_path / str(depth), (CLEANRL, 1, depth), table=f"{TABLE}\n|depth|{depth}|")
    imported(tmp_path)
    report(stored_run(top=spec(training={"gamma": 0.5})), iteration(1, return_mean=1))
    query = {"run": list(Run.objects.values_list("pk", flat=True)), "group": "*"}
    bands = api.get("/api/v1/bands", query).json()["bands"]
    assert {band["group"] for band in bands} == {
        "algorithm PPO, depth unset",
        "algorithm CleanRL PPO, depth 1",
        "algorithm CleanRL PPO, depth 2",
    }


@pytest.mark.parametrize("table", ["", "Epoch,AverageReturn\n1,2\n", "eval/mean_reward\n1\n"])
def test_another_librarys_progress_csv_does_not_hide_its_event_file(tmp_path, table):
    write(log(tmp_path, (SB3, 1, 5)), progress_csv=table)
    assert stored(imported(tmp_path)[0].run, "return_mean") == [(5, 1)]


def test_tunes_progress_csv_goes_first_however_its_header_is_spelt(tmp_path):
    write(log(tmp_path, ("x", 1, 1)), progress_csv="Training Iteration,Episode Reward Mean\n1,5\n")
    assert values(imported(tmp_path)[0].run) == {1: 5}


def test_an_event_file_by_itself_is_refused_with_what_to_give(tmp_path):
    (file,) = log(tmp_path, (SB3, 1, 5)).iterdir()
    with pytest.raises(InvalidInput, match="Give the folder of this event file"):
        call_command("import", file)


def test_stable_baselines3s_lucky_first_episodes_are_no_best_return(tmp_path):
    length = "rollout/ep_len_mean"
    log(tmp_path, (SB3, 90, 100), (length, 25, 100), (SB3, 30, 3000), (length, 25, 3000))
    assert Run.objects.get(pk=imported(tmp_path)[0].run).best_return == 30


def test_a_log_that_names_its_environment_keeps_it(tmp_path, api):
    log(tmp_path / "logs", (CLEANRL, 1, 1), table=TABLE)
    posted(api, tmp_path / "logs", "?env=CartPole-v1")
    assert Run.objects.get().env == "Pong-v5"


def test_hparams_belong_to_their_run_and_secrets_are_not_kept(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", 1.5, 5, new_style=True)
        writer.add_hparams({"env": "Mine-v0", "depth": 3, "api_key": "abc"}, {"final": 2})
        writer.add_histogram("weights", np.arange(9), 5)
    (outcome,) = imported(tmp_path)
    run = Run.objects.get(pk=outcome.run)
    assert (run.env, stored(run.pk, "loss")) == ("Mine-v0", [(5, 1.5)])
    assert dict(run.setting_values.values_list("path", "text")) == {
        "params.depth": "3",
        "params.env": "Mine-v0",
    }
    assert "left out: histograms (1)" in notes(run.pk)
    assert "return_mean is empty" in notes(run.pk)


def test_importing_again_adds_what_is_new_and_an_older_copy_changes_nothing(tmp_path):
    log(tmp_path / "new", (SB3, 1, 10), (SB3, 9, 20), suffix=".a")
    shutil.copytree(tmp_path / "new", tmp_path / "old")
    (first,) = imported(tmp_path / "new")
    log(tmp_path / "new", ("loss", 5, 20), (SB3, 3, 30), suffix=".b")
    outcomes = [imported(tmp_path / name)[0] for name in ("new", "new", "old")]
    assert [(outcome.run, outcome.added) for outcome in outcomes] == [
        (first.run, added) for added in (1, 0, 0)
    ]
    assert stored(first.run, "return_mean") == [(10, 1), (20, 9), (30, 3)]
    assert stored(first.run, "loss") == [(20, 5)]

    Run.objects.update(is_deleted=True)
    assert imported(tmp_path / "new")[0].run != first.run


def test_files_of_one_second_are_read_in_the_order_of_their_counter(tmp_path):
    for counter in (9, 10):
        (file,) = log(tmp_path / "written", (SB3, counter, counter)).iterdir()
        file.rename(tmp_path / f"events.out.tfevents.1700000000.host.7.{counter}")
    assert stored(imported(tmp_path)[0].run, "return_mean") == [(9, 9), (10, 10)]


def test_a_restart_from_a_checkpoint_supersedes_what_it_repeats(tmp_path, api):
    log(tmp_path, *((CLEANRL, step, step) for step in (10, 20, 30, 40)), suffix=".a")
    log(tmp_path, ("loss", 0, 21), (CLEANRL, 60, 25), suffix=".b")
    (outcome,) = imported(tmp_path)
    assert stored(outcome.run, "return_mean") == [(10, 10), (20, 15), (25, 30)]
    assert "go back from 40 to 21" in notes(outcome.run)
    query = f"run={outcome.run}&metric={CLEANRL}&superseded=true"
    (series,) = api.get(f"/api/v1/series?{query}").json()["series"]
    assert series["superseded"] == [{"x": [30, 40], "y": [30, 40]}]


def test_tunes_results_go_before_its_event_file_which_serves_alone(tmp_path):
    steps = "ray/tune/num_env_steps_sampled_lifetime"
    mean = "ray/tune/env_runners/episode_return_mean"
    for name in ("PPO_alone", "PPO_whole"):
        log(tmp_path / name, (mean, 7, 1), (steps, 4000, 1))
    write(tmp_path / "PPO_whole", result_json=lines(result(1, 5.0)))
    alone, whole = imported(tmp_path)
    assert stored(alone.run, "return_mean") == [(4000, 7)]
    assert values(whole.run) == {1: 5}


def test_a_file_that_was_cut_short_gives_what_it_has_and_says_so(tmp_path):
    (file,) = log(tmp_path / "cut", (SB3, 1, 1), (SB3, 2, 2)).iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    (tmp_path / "cut" / f"._{file.name}").write_text("Finder's")
    (tmp_path / "text").mkdir()
    (tmp_path / "text" / file.name).write_text("This is no event file.")
    cut, text = imported(tmp_path)
    assert stored(cut.run, "return_mean") == [(1, 1)]
    assert notes(cut.run).count("is cut short or damaged") == 1
    assert text.error.startswith(f"Its event files hold no numbers. {file.name} is cut short")


@pytest.mark.parametrize("limit", ["MAX_POINTS", "MAX_METRICS", "MAX_BYTES"])
def test_a_log_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    log(tmp_path, *((f"tag {number}", 1, 1) for number in range(3)))
    monkeypatch.setattr(reading, limit, 2)
    assert " than " in imported(tmp_path)[0].error
    assert not Run.objects.exists()


def test_tensorboard_reads_an_export_and_it_imports_again(tmp_path, api, capfdbinary):
    run = stored_run("../ours", top=spec(training={"lr": 0.25}))
    Run.objects.update(seed=5)
    report(run, iteration(1, return_mean=1.5), iteration(2, {"a/b": math.inf}, return_mean=2.5))
    archive = api.get(f"/api/v1/runs/{run.pk}/metrics?format=tensorboard").getvalue()
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    (folder,) = tmp_path.iterdir()
    assert folder.name == f"run-{run.pk}-ours"
    read = in_tensorboard(folder)
    assert read["return_mean"] == [(100, 1.5), (200, 2.5)]
    assert read["a/b"] == [(200, math.inf)]
    assert set(read) == {"iteration", *names_of(run).values()} - {"env_steps", "wall_time"}
    (content,) = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["training.lr"].number_value == 0.25

    again = Run.objects.get(pk=imported(tmp_path)[0].run)
    assert (again.algorithm, again.env, again.seed) == ("PPO", "CartPole-v1", 5)
    assert stored(again.pk, "return_mean") == read["return_mean"]

    call_command("export", run.pk, format="tensorboard")
    assert zipfile.ZipFile(io.BytesIO(capfdbinary.readouterr().out)).namelist()[0].startswith("run")
    refused = api.get(f"/api/v1/runs/{run.pk}/metrics?format=tensorboard&superseded=true")
    assert refused.status_code == 400


POINTS = st.builds(
    Point, st.integers(0, 9), st.sampled_from([SB3, CLEANRL, "x"]), st.floats(), st.floats(0, 9)
)


@given(st.lists(st.lists(POINTS, max_size=12), max_size=3).filter(any))
def test_no_number_is_lost_and_steps_go_back_only_with_the_iteration(files):
    points = [point for file in files for point in file]
    results = iterations_of(Contents(files, tags={point.tag for point in points}))
    for tag in (SB3, CLEANRL, "x"):
        kept = [result.metrics[tag] for result in results if tag in result.metrics]
        assert sorted(map(repr, kept)) == sorted(repr(p.value) for p in points if p.tag == tag)
    in_force = []
    for found in results:
        in_force[found.iteration - 1 :] = [found]
        assert len(in_force) == found.iteration
        assert [r.env_steps for r in in_force] == sorted(r.env_steps for r in in_force)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=9))
def test_damage_anywhere_gives_the_numbers_before_it_or_an_error(tmp_path, place, damage):
    shutil.rmtree(tmp_path / "log", ignore_errors=True)
    (file,) = log(tmp_path / "log", *((SB3, n, n) for n in range(5)), table=TABLE).iterdir()
    whole = file.read_bytes()
    place %= len(whole)
    file.write_bytes(whole[:place] + damage + whole[place:])
    try:
        contents = reading.read(EventLog(tmp_path / "log", ("log",)))
    except BadTrial as error:
        contents = Contents([[]], notes=[str(error)])
    (points,) = contents.points_by_file
    assert [point.value for point in points] == list(range(len(points)))
    assert "damaged" in contents.notes[0]
