"""How long after an iteration ends its point is in the chart, in Chromium."""

from statistics import median

from benchmarks.harness import running_rlweb
from tests.installation import chromium, preset

WATCH = """
window.drawnAt = [];
setInterval(() => {
  const points = document.querySelector('[data-title="Return"] .plot')?.data?.at(-1).x.length ?? 0;
  while (drawnAt.length < points) drawnAt.push(Date.now() / 1000);
}, 25);
"""
ITERATIONS = 40


def main() -> None:
    with running_rlweb() as rlweb, chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.goto(rlweb.link)
        pk = rlweb.launch(preset("ppo-cartpole", seed=0, stop={"iterations": ITERATIONS}))
        page.goto(f"{rlweb.url}/runs/{pk}")
        page.evaluate(WATCH)
        rlweb.wait(pk, every=1)
        while len(drawn_at := page.evaluate("drawnAt")) < ITERATIONS:
            page.wait_for_timeout(100)
        rows = rlweb.metrics(pk)
    # RLlib's timestamps are cut down to whole seconds, so this is at or just before the true start.
    began = max(row["timestamp"] - row["wall_time"] for row in rows)
    delays = [at - began - row["wall_time"] for at, row in zip(drawn_at, rows, strict=True)]
    print(f"Seconds to the page: median {median(delays):.2f}, most {max(delays):.2f}")
    print(f"  The most is {max(delays) / 2:.2f} of the 2 s allowed.")


if __name__ == "__main__":
    main()
