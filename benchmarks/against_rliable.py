"""rlweb's statistics beside rliable's, on seeded data. Give a Python that has it."""

import json
import subprocess
import sys

import numpy as np

from rlweb.metrics import statistics

RESAMPLES = 5000
THEIRS = f"""
import json, sys
import numpy as np
from rliable import library, metrics
a, b = map(np.array, json.load(sys.stdin))
found = []
for scores, statistic in ((a, metrics.aggregate_iqm), ((a, b), metrics.probability_of_improvement)):
    value, ends = library.get_interval_estimates({{"": scores}}, statistic, reps={RESAMPLES})
    found.append([float(value[""]), *ends[""].ravel().tolist()])
print(json.dumps(found))
"""


def main() -> None:
    rng = np.random.default_rng(0)
    for seeds, envs in ((5, 1), (10, 1), (10, 3)):
        a, b = (rng.normal(mean, size=(seeds, envs)).round(1) for mean in (0.5, 0))
        given = json.dumps([a.tolist(), b.tolist()])
        theirs = json.loads(
            subprocess.check_output([sys.argv[1], "-c", THEIRS], input=given, text=True)
        )
        ours = (
            statistics.bootstrap(statistics.iqm, list(a.T)),
            statistics.bootstrap(statistics.improvement, list(a.T), list(b.T)),
        )
        for name, one, (value, low, high) in zip(("IQM", "improvement"), ours, theirs, strict=True):
            ends = max(abs(one.low - low), abs(one.high - high)) / (high - low)
            off = f"off by {abs(one.value - value):.1e}, its ends by {ends:.1%} of its width"
            print(f"{seeds} seeds, {envs} environments, {name}: {off}")


if __name__ == "__main__":
    main()
