"""Opening a run with 10,000 images in Chromium, against one with 100."""

import time
from statistics import median

import numpy as np
from playwright.sync_api import Page

from benchmarks.harness import running_rlweb
from tests.installation import Installation, chromium
from tests.reporting import Script
from trainer.media.logged import Logged, Pixels
from trainer.media.sending import MediaSender
from trainer.report.events import Ended, Iteration
from trainer.report.shipper import Shipper

SIZES, ROUNDS = (100, 10_000), 11
SHOWN = "n => document.querySelector('#media img')?.alt.endsWith(` ${n}`)"


def run_with(rlweb: Installation, images: int) -> int:
    """Reports an image at each iteration as a job would. Both runs have one point of metrics."""
    script, shipper = Script(rlweb, f"{images} images"), Shipper(rlweb.url)
    shipper.report_as(script.token)
    sender, rng = MediaSender(shipper.send_with_files), np.random.default_rng(0)
    for number in range(1, images + 1):
        pixels = Pixels(rng.integers(0, 256, (64, 64, 3), np.uint8))
        sender.add(Logged(number, 100 * number, [("frame", pixels)]))
    sender.flush()
    last = {"iteration": images, "env_steps": 100 * images, "wall_time": images}
    shipper.send(Iteration(**last, metrics={"return_mean": 1.0}))
    shipper.send(Ended(state="finished"))
    assert shipper.close()
    assert len(rlweb.api("GET", f"runs/{script.run}/media").json()) == images
    return script.run


def times_on(page: Page, run: int, images: int) -> dict[str, float]:
    began = time.perf_counter()
    page.goto(f"/runs/{run}")
    page.locator(".scatterlayer .trace").first.wait_for(state="attached")
    charted = time.perf_counter()
    page.goto(f"/runs/{run}/media")
    page.wait_for_function(SHOWN, arg=images)
    opened = time.perf_counter()
    page.get_by_role("slider").fill(str(images // 2))
    page.wait_for_function(SHOWN, arg=images // 2)
    moved = time.perf_counter()
    return {"Charts": charted - began, "Media": opened - charted, "slider": moved - opened}


def main() -> None:
    with running_rlweb() as rlweb, chromium() as browser:
        runs = {images: run_with(rlweb, images) for images in SIZES}
        page = browser.new_context(base_url=rlweb.url).new_page()
        page.goto(rlweb.link)
        rounds = [[times_on(page, runs[size], size) for size in SIZES] for _ in range(ROUNDS)]
    for what in rounds[0][0]:
        few, many = (1000 * median(both[side][what] for both in rounds) for side in (0, 1))
        print(f"{what}: {few:,.0f} ms with 100 images, {many:,.0f} with 10,000: {many / few:.2f}")


if __name__ == "__main__":
    main()
