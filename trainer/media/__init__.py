"""Histograms, images, videos and text that callbacks log.

`finding` takes what is new from RLlib's results, `shapes` tells what each value is, and `sending`
encodes and ships it from a thread.
"""
