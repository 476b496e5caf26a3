"""Media from real jobs: through a kill and its retry, and from RLlib's own examples."""

import io
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import ray.rllib
from PIL import Image
from playwright.sync_api import expect

from tests.builders import tiny
from tests.installation import wait_for
from tests.media.builders import logging_code

EXAMPLES = Path(ray.rllib.__file__).parent / "examples" / "envs"


def test_each_item_of_two_remote_runners_is_there_once_after_a_kill(rlweb, page):
    top = {"code": logging_code(rlweb), "checkpoints": {"every_iterations": 5}}
    pk = rlweb.launch(tiny(stop={}, top=top, env_runners={"num_env_runners": 2}))

    def media(**query):
        return rlweb.api("GET", f"runs/{pk}/media", params=query).json()

    def is_past_a_checkpoint():
        saved = rlweb.run(pk)["checkpoints"]
        return saved and media(iteration_min=max(one["iteration"] for one in saved) + 1)

    wait_for(is_past_a_checkpoint, "media that a retry will go back on")
    for process in rlweb.processes(rlweb.run(pk)["jobs"][0]["submission_id"]):
        process.kill()
    run = rlweb.wait(
        pk, lambda run: run["jobs"][-1]["start_iteration"] and run["state"] == "running"
    )
    start = run["jobs"][-1]["start_iteration"]
    rlweb.wait(pk, lambda run: run["iteration"] > start + 1)
    rlweb.api("POST", f"runs/{pk}/stop")
    run = rlweb.wait(pk)
    assert (run["state"], len(run["jobs"])) == ("stopped", 2)
    assert "sampling" in run["fast_path"]["used"]

    items = media()
    each_iteration = {
        ("env_runners/frame", "image"): 2,
        ("env_runners/film", "video"): 2,
        ("env_runners/note", "text"): 2,
        ("env_runners/speeds", "histogram"): 1,
        ("env_runners/wait", "histogram"): 1,
        ("summary", "text"): 1,
        ("marks", "histogram"): 1,
        ("added", "image"): 1,
    }
    assert Counter((item["name"], item["kind"], item["iteration"]) for item in items) == {
        (*named, number): count
        for named, count in each_iteration.items()
        for number in range(1, run["iteration"] + 1)
    }

    def contents(name, number):
        urls = [item["url"] for item in media(name=name, iteration=number)]
        return [rlweb.session.get(url, timeout=60).content for url in urls]

    for number in (start, start + 1):
        frames = [Image.open(io.BytesIO(one)) for one in contents("env_runners/frame", number)]
        assert sorted(np.max(frame) for frame in frames) == [10, 20]
        notes = contents("env_runners/note", number)
        assert sorted(note[:8] for note in notes) == [b"runner 1", b"runner 2"]
        assert json.loads(*contents("env_runners/speeds", number))["mean"] == 15
        assert contents("summary", number) == [b"after %d" % number]
    assert "rlweb did not store env_runners/odd" in page.request.get(f"/runs/{pk}/log.txt").text()


@pytest.mark.full
@pytest.mark.parametrize(
    ("example", "flags"),
    [
        ("env_rendering_and_recording", ["--env=CartPole-v1", "--num-env-runners=2"]),
        ("custom_env_render_method", ["--num-env-runners=0", "--num-agents=2"]),
    ],
)
def test_rllibs_examples_show_their_videos(rlweb, page, tmp_path, example, flags):
    script = shutil.copy(EXAMPLES / f"{example}.py", tmp_path)
    limits = ["--stop-iters=2", "--stop-reward=1000"]
    done = rlweb.command("run", script, "--json", "--wait", "--", *limits, *flags)
    assert done.returncode == 0, done.stderr
    [pk] = json.loads(done.stdout)["runs"]
    items = rlweb.api("GET", f"runs/{pk}/media").json()
    assert {(item["name"], item["kind"], item["iteration"]) for item in items} == {
        (f"env_runners/episode_videos_{which}", "video", number)
        for which in ("best", "worst")
        for number in (1, 2)
    }
    assert rlweb.api("GET", f"runs/{pk}/media/refusals").json() == []

    page.goto(f"/runs/{pk}")
    page.get_by_role("link", name="Media", exact=True).click()
    best = page.locator(".media-panel", has_text="episode_videos_best")
    expect(best).to_contain_text("Iteration 2")
    best.get_by_role("button", name="Play all").click()
    video = best.locator("video").first
    wait_for(lambda: video.evaluate("video => video.currentTime > 0"), "the video to play")
    assert video.evaluate("video => [video.videoWidth, video.videoHeight]") == [192, 128]
