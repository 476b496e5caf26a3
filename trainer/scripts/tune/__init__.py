"""Puts the trials of a script's Tune experiments through rlweb's queue, each as a run."""
