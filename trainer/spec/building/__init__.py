"""Turns a valid spec into an AlgorithmConfig, bundles or a script."""
