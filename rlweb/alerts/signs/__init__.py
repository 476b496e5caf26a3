"""The checks behind a run's findings. `rlweb.alerts.kinds` lists them.

The thresholds come from the calibration runs of `benchmarks.diagnosis`. Each lies far from what
sound runs showed, since a false alarm costs more than a miss.
"""
