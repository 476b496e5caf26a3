"""Runs of each kind that a block can show, and reports on them."""

import json
from types import SimpleNamespace

from rlweb.accounts.services import first_administrator
from rlweb.policies import services as policies
from rlweb.policies.models import Replay
from rlweb.reports import document, selectors, services
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.sweeps.selectors import runs_in
from tests.builders import episode, iteration, report, sent_file, started, trained_run
from tests.installation import preset
from tests.media.builders import log_media, picture
from tests.sweeps.builders import swept
from trainer.report import events


def block(kind, **options):
    lines = "".join(f"{name}: {value}\n" for name, value in options.items())
    return f"```rlweb {kind}\n{lines}```"


def written(*parts, user=None, project=None, title="Findings"):
    return services.create(user or first_administrator(), project, title, "\n\n".join(parts))


def figures_of(report, user=None):
    report.refresh_from_db()
    blocks = document.blocks_in(report.text)
    return [selectors.figure_of(report, each, user or first_administrator()) for each in blocks]


def recorded(run, video=b"webm", frames=0):
    job = started(
        policies.play(None, latest_checkpoint_of(run), Job.Kind.REPLAY, episodes=1, seed=0)
    )
    trace = {"steps": 3, "texts": [], "actions": {}, "rewards": {}}
    trace |= {"frames": frames, "frames_per_second": 10}
    (sent_trace, trace), (sent_video, video) = (
        sent_file(json.dumps(trace).encode(), "json"),
        sent_file(video, "webm"),
    )
    replay = events.Replayed(seed=0, episode=episode(length=3), trace=trace, video=video, note="")
    report(run, sent_trace, sent_video, replay, events.Ended(state="finished"), job=job)
    return Replay.objects.get(job=job)


def game():
    run = trained_run([], preset("ppo-tic-tac-toe"), ended=None)
    for number in (1, 2, 3):
        outcomes = [1] * number + [-1]
        played = [
            episode(agents=[("player_1", "main", outcome), ("player_2", "random", -outcome)])
            for outcome in outcomes
        ]
        report(run, events.Episodes(iteration=number, episodes=played), iteration(number))
    return report(run, events.Ended(state="finished"))


def one_of_each(**recording):
    """Returns the subjects, with `blocks`: a block of each kind, by its kind."""
    run, played = trained_run([1.0, 5.0, 9.0], ended=None), game()
    log_media(run, {1: {"view": [picture(10)]}, 2: {"view": [picture(90), picture(200, side=9)]}})
    report(run, events.Ended(state="stopped"))
    sweep = swept([[1, 2 + n] for n in range(4)], [[5, 20 + n] for n in range(4)])
    ids = ", ".join(str(trial.pk) for trial in runs_in(sweep))
    replay = recorded(run, **recording)
    options = {
        "chart": {"run": run.pk, "panel": "Return"},
        "comparison": {"run": ids},
        "verdict": {"run": ids, "group": "training.lr"},
        "leaderboard": {"sweep": sweep.pk},
        "matchups": {"run": played.pk},
        "ratings": {"run": played.pk},
        "replay": {"replay": replay.pk},
        "media": {"run": run.pk, "name": "view"},
    }
    blocks = {kind: block(kind, **given) for kind, given in options.items()}
    return SimpleNamespace(run=run, game=played, sweep=sweep, replay=replay, ids=ids, blocks=blocks)
