"""Comparing 200 runs in Chromium, against 20."""

import time
from collections.abc import Callable
from statistics import median

from playwright.sync_api import Page

from benchmarks.harness import running_rlweb
from benchmarks.trackers import work
from tests.installation import chromium
from tests.reporting import reported

PLOT = "document.querySelector('#compared .plot')"
FRAME = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def times_on(page: Page, runs: int) -> dict[str, float]:
    def timed(act: Callable[[], object], until: str) -> float:
        began = time.perf_counter()
        act()
        page.wait_for_function(f"() => {until}")
        page.evaluate(FRAME)
        return time.perf_counter() - began

    def drag() -> None:
        page.mouse.down()
        page.mouse.move(left + width * 0.6, middle, steps=3)
        page.mouse.up()

    drawn = f"{PLOT}?.querySelectorAll('.scatterlayer .trace').length"
    times = {"open": timed(lambda: page.goto(f"/compare?q=id<={runs}"), f"{drawn} >= {runs}")}
    box = page.locator("#compared .nsewdrag").bounding_box()
    assert box
    left, width, middle = box["x"], box["width"], box["y"] + box["height"] * 0.5
    label = f"{PLOT}.querySelector('.hovertext')"
    times["hover"] = timed(lambda: page.mouse.move(left + width * 0.5, middle), label)
    times["zoom"] = timed(drag, f"{PLOT}.data[0].x[0] > 0.4 * 5000 * 100")
    grouping = page.get_by_label("Group by")
    times["group"] = timed(lambda: grouping.select_option("training.lr"), f"{drawn} == 8")
    return times


def main() -> None:
    with running_rlweb() as rlweb, chromium() as browser:
        for index, columns in enumerate(work(runs=200)):
            curve = columns["return_mean"].clip(-3, 3).cumsum()
            reported(rlweb, f"run {index}", {"return_mean": curve}, lr=0.001 * (1 + index % 4))
        page = browser.new_context(base_url=rlweb.url).new_page()
        page.goto(rlweb.link)
        rounds = [[times_on(page, runs) for runs in (20, 200)] for _ in range(5)]
    for what in rounds[0][0]:
        few, many = (1000 * median(each[side][what] for each in rounds) for side in (0, 1))
        print(f"{what}: {few:,.0f} ms with 20 runs, {many:,.0f} ms with 200: {many / few:.1f}")


if __name__ == "__main__":
    main()
