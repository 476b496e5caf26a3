"""Training speed on the multi-agent presets, or those named, beside RLlib with no rlweb job."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import listed, on_rlweb, running_rlweb, timed
from tests.installation import preset
from trainer.spec.checking import check
from trainer.spec.script import script_of

SLUGS = ("ppo-speaker-listener", "ppo-tag", "ppo-tic-tac-toe", "ppo-connect-four")
ITERATIONS, SEEDS = 6, 3


def main() -> None:
    with running_rlweb() as rlweb, tempfile.TemporaryDirectory() as folder:
        script, baseline = Path(folder, "script.py"), Path(__file__).with_name("plain_game.py")
        for slug in sys.argv[1:] or SLUGS:
            ours, plain = [], []
            for seed in range(SEEDS):
                spec = preset(slug, seed=seed * 100, stop={"iterations": ITERATIONS})
                checked = check({key: value for key, value in spec.items() if key != "self_play"})
                assert checked.spec
                script.write_text(script_of(checked.spec, checked.agents, {}))
                if "self_play" in spec:  # The same opponent on both sides.
                    spec["self_play"] = spec["self_play"] | {"threshold": 1}
                ours.append(on_rlweb(rlweb, spec).steps_per_s)
                plain.append(timed(baseline, str(script), str(ITERATIONS)).steps_per_s)
            print(f"{slug}: ratio {median(ours) / median(plain):.2f}")
            print(f"  rlweb  {listed(ours, 0)}\n  script {listed(plain, 0)}", flush=True)


if __name__ == "__main__":
    main()
