"""Trains a setup on five tiny environments with known answers, to tell a bug from a hard task.

The environments are those of Andy Jones's guide to debugging RL.
"""
