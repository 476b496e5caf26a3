"""Runs and their results, through the client."""

import math

import numpy as np
import pandas as pd
import pytest

from rlweb.runs.models import Run
from rlweb.runs.services import labels
from tests.builders import (
    DUEL,
    checkpoint,
    duel,
    episode,
    iteration,
    report,
    spec,
    stored_run,
    trained_run,
)
from tests.files import zipped
from tests.media.builders import film, log_media, picture
from tests.outputs.builders import written
from tests.sweeps.builders import swept
from trainer.client import Client, Error, Refused, Runs, runs
from trainer.report import events

FULL_AT_ONCE = {"metrics_num_episodes_for_smoothing": 1}


def test_a_search_finds_runs_across_pages_and_leaves_out_the_archived(rlweb, monkeypatch):
    monkeypatch.setattr(runs, "PAGE_SIZE", 2)
    made = [trained_run([], spec(training={"lr": lr})) for lr in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)]
    labels.describe(made[2], archived=True)
    ids = [run.pk for run in made]
    assert [run.id for run in rlweb.runs("lr > 0.1")] == [ids[n] for n in (5, 4, 3, 1)]
    assert [run.id for run in rlweb.runs(archived=True)] == [ids[2]]
    assert [run.id for run in rlweb.runs(archived=None, limit=5)] == ids[:0:-1]
    frame = rlweb.runs("lr <= 0.2").to_frame()
    assert frame[["state", "env"]].to_dict("index") == {
        pk: {"state": "stopped", "env": "CartPole-v1"} for pk in ids[:2]
    }
    assert len(rlweb.runs("lr <= 0.2") + rlweb.runs("lr = 0.2") + [rlweb.run(ids[5])]) == 3
    with pytest.raises(Refused, match=r"q: No run has a setting gama"):
        rlweb.runs("gama = 1")
    with pytest.raises(Refused, match="No Run matches") as refusal:
        rlweb.run(10**6)
    assert refusal.value.status == 404
    with pytest.raises(Error, match=r"no project elsewhere.* Default"):
        Client(project="elsewhere").runs()


def test_metrics_are_whole_and_exact(rlweb):
    values = [n / 7 for n in range(1500)]
    values[3:6] = [math.inf, -math.inf, math.nan]
    results = [iteration(n, {"-a/loss": v, "other": 1}) for n, v in enumerate(values, 1)]
    run = rlweb.run(report(stored_run(), *results).pk)
    frame = run.metrics("-a/loss")
    assert list(frame) == ["iteration", "env_steps", "wall_time", "-a/loss"]
    pd.testing.assert_series_equal(frame["-a/loss"], pd.Series(values, name="-a/loss"), rtol=0)
    assert list(run.metrics())[3:] == ["return_mean", "-a/loss", "other"]
    with pytest.raises(Error, match=r"No metric -a/los has been logged\. Did you mean -a/loss"):
        run.metrics("-a/los")


def test_several_runs_give_one_frame_though_their_metrics_differ(rlweb):
    first = report(stored_run(), iteration(1, return_mean=1, run=7), iteration(2, return_mean=2))
    second = report(stored_run(), iteration(1, return_mean=5, mine=3))
    stored_run(state="queued")
    frame = rlweb.runs()[::-1].metrics("return_mean", "mine")
    assert frame[["run", "env_steps", "return_mean"]].values.tolist() == [
        [first.pk, 100, 1],
        [first.pk, 200, 2],
        [second.pk, 100, 5],
    ]
    assert frame["mine"].isna().tolist() == [True, True, False]
    assert frame["env_steps"].dtype == "int64"
    assert rlweb.runs().metrics()["metrics/run"].dropna().tolist() == [7]
    assert rlweb.runs("state = queued").metrics("mine").empty


def test_no_runs_give_empty_frames_and_never_all_runs(rlweb):
    trained_run([1])
    nothing = rlweb.runs("absent")
    frames = (nothing.metrics("x"), nothing.episodes(), nothing.settings(), nothing.to_frame())
    assert all(frame.empty for frame in frames)
    assert (repr(nothing), "<table" in nothing._repr_html_()) == ("0 runs", True)
    with pytest.raises(Error, match="takes 1 to 500 runs"):
        nothing.bands()


def test_episodes_have_a_row_for_each_agent_and_take_the_explorers_filters(rlweb):
    played = [duel("x", "y", 1), duel("x", "z", -1), episode(agents=[("007", "x", 2.5)])]
    run = rlweb.run(report(stored_run(top=DUEL), events.Episodes(iteration=1, episodes=played)).pk)
    assert run.episodes()[["agent", "module", "return"]].values.tolist() == [
        ["a", "x", 1],
        ["b", "y", -1],
        ["a", "x", -1],
        ["b", "z", 1],
        ["007", "x", 2.5],
    ]
    frame = Runs([run]).episodes(module="z", evaluation=False)
    assert frame[["run", "module"]].values.tolist() == [[run.id, "x"], [run.id, "z"]]
    with pytest.raises(Refused, match="Did you mean module"):
        run.episodes(modul="z")


def test_settings_have_defaults_and_types_and_those_that_differ_come_first(rlweb, monkeypatch):
    monkeypatch.setattr(runs, "_IDS_PER_REQUEST", 2)
    ids = [
        trained_run([], spec(training=given, debugging={"seed": 1})).pk
        for given in ({"lr": 0.1}, {}, {"use_kl_loss": False})
    ]
    frame = rlweb.runs()[::-1].settings()
    assert frame.iloc[:, :2].to_dict("index") == {
        ids[0]: {"training.lr": 0.1, "training.use_kl_loss": True},
        ids[1]: {"training.lr": 5e-5, "training.use_kl_loss": True},
        ids[2]: {"training.lr": 5e-5, "training.use_kl_loss": False},
    }
    assert frame["training.use_kl_loss"].dtype == bool
    own = rlweb.run(ids[0]).settings()
    assert (own["training.gamma"], own["env"], own["debugging.seed"]) == (0.99, "CartPole-v1", 1)


def test_a_sweep_gives_its_leaderboard_bands_and_verdicts(rlweb):
    low, high = ([[1, base + seed] for seed in range(4)] for base in (10, 100))
    sweep = rlweb.sweep(swept(low, high).pk)
    board = sweep.leaderboard()
    assert board[["rank", "training.lr", "mean"]].values.tolist() == [
        [1, 0.2, 101.5],
        [2, 0.1, 11.5],
    ]
    assert [run.id for run in sweep.runs] == sorted(sum(board["runs"], []))  # noqa: RUF017
    assert (sweep.verdict().better, "lr 0.2 is better" in repr(sweep.verdict())) == (1, True)
    verdict = sweep.runs.verdict("return_mean", group="lr", better="lower")
    assert (verdict.better, verdict.data["seeds"]) == ("lr 0.1", [4, 4])
    last = sweep.runs.bands().groupby("group").last().loc["lr 0.2"]
    assert (last["x"], last["centre"], last["seeds"]) == (200, 101.5, 4)
    assert last["high"] - last["centre"] == pytest.approx(3.182 * (5 / 3) ** 0.5 / 2, rel=1e-3)
    assert sweep.runs.bands("never logged").empty


def test_the_best_checkpoint_is_unpacked_inside_its_folder(rlweb, tmp_path):
    stored = trained_run([], spec(reporting=FULL_AT_ONCE), ended=None)
    run = rlweb.run(stored.pk)
    with pytest.raises(Error, match="has no checkpoint"):
        run.checkpoint()
    for number, value in enumerate([1, 9, 3], 1):
        content = zipped({"learner/weights": str(value), "../../outside": "no"})
        report(stored, iteration(number, return_mean=value), *checkpoint(content))
    best = run.checkpoint("best")
    assert (best.iteration, run.checkpoint().iteration) == (2, 3)
    assert repr(best) == f"<Checkpoint {best.id} of run {run.id}: iteration 2, return 9>"
    for _ in range(2):
        folder = best.download(tmp_path / "saved")
    assert (folder / "learner/weights").read_text() == "9"
    assert [*tmp_path.iterdir(), *folder.parent.iterdir()] == [tmp_path / "saved", folder]


def test_media_are_read_shown_and_downloaded(rlweb, tmp_path):
    logged = {"a/view": [picture(9)], "clip": [film(9)], "note": ["<b>é"], "q": [np.arange(50.0)]}
    run = rlweb.run(log_media(stored_run(), {1: logged, 2: {"note": ["later"]}}).pk)
    assert [item.value() for item in run.media("note")] == ["<b>é", "later"]
    assert sum(run.media(kind="histogram")[0].value()["counts"]) == 50
    shown = {item.kind: item._repr_html_() for item in run.media(iteration=1)}
    assert shown["image"].startswith('<img src="data:image/png;base64,iVBOR')
    assert shown["video"].startswith('<video controls src="data:video/')
    assert (shown["text"], shown["histogram"]) == (None, None)
    (image,) = run.media(kind="image")
    assert image.download(tmp_path) == tmp_path / f"a-view-1-{image.data['id']}.png"
    assert (tmp_path / image.path).read_bytes() == image.read()


def test_files_are_downloaded_under_their_paths_and_never_outside_the_folder(rlweb, tmp_path):
    stored = stored_run()
    for path in ("tables/a.csv", "notes.txt"):
        written(stored.job, path, path.encode())
    run = rlweb.run(stored.pk)
    assert repr(run.files()) == "[<File 'notes.txt': 9 bytes>, <File 'tables/a.csv': 12 bytes>]"
    (table,) = run.files("*.csv")
    assert table.download(tmp_path / "in").read_text() == table.read().decode() == "tables/a.csv"
    for path in ("../out.csv", str(tmp_path / "out.csv")):
        table.path = path
        with pytest.raises(Error, match="would lie outside"):
            table.download(tmp_path / "in")
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["in", "tables", "a.csv"]


def test_a_name_stays_text_in_reprs(rlweb):
    pk = trained_run([2.5]).pk
    Run.objects.update(name="<script>\x1b[2J")
    assert repr(rlweb.run(pk)) == (
        f"<Run {pk} '<script>\\x1b[2J': stopped, 100 env steps, return 2.5>"
    )
    assert "&lt;script&gt;" in rlweb.runs()._repr_html_()
    assert rlweb.server.token not in repr(rlweb)
