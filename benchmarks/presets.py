"""Trains each preset, or those named, to its stop condition. Its file quotes the result."""

import sys

from benchmarks.harness import running_rlweb
from tests.installation import ROOT, preset

CUT_SHORT = {"ppo-pong": {"seconds": 60}}
"""Those that would take hours."""


def main() -> None:
    slugs = sys.argv[1:] or sorted(
        p.stem for p in (ROOT / "examples").glob("*.yaml") if "external" not in p.stem
    )
    with running_rlweb() as rlweb:
        for slug in slugs:
            spec = preset(slug, seed=0, stop=CUT_SHORT.get(slug))
            run = rlweb.train(spec, timeout=1200, every=1)
            print(
                f"{slug}: {run['reason']} {run['wall_time']:.0f} s, {run['env_steps']:,} env steps"
            )
            rows = rlweb.metrics(run["id"])
            for name in rows[-1]:
                if name.startswith(("return_mean", "module_return_mean")):
                    values = [row[name] for row in rows if name in row]
                    print(f"  {name}: from {values[0]:.4g} to {values[-1]:.4g}", flush=True)


if __name__ == "__main__":
    main()
