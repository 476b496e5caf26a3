"""Specs: reading and checking them, and turning one into an AlgorithmConfig and bundles.

Importing a module here is cheap. RLlib is loaded by the first call that needs it.
"""
