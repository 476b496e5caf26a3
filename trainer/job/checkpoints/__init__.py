"""Saves and restores an Algorithm, with the state that RLlib leaves out."""
