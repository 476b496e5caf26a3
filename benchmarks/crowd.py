"""Fifty runs that report each second to SQLite, with 20 readers, against one of each."""

import numpy as np

from benchmarks.harness import running_rlweb
from tests.reporting import crowd


def main() -> None:
    with running_rlweb() as rlweb:
        for seconds, writers, readers in ((20, 1, 1), (120, 50, 20)):
            lost, taken = crowd(rlweb, seconds, writers, readers)
            print(f"{writers} runs and {readers} readers for {seconds} s: {lost} lost")
            for kind, each in taken.items():
                middle, slow = 1000 * np.quantile(each, [0.5, 0.99])
                print(
                    f"  {len(each):,} {kind}s: median {middle:.0f} ms, 99th centile {slow:.0f} ms"
                )


if __name__ == "__main__":
    main()
