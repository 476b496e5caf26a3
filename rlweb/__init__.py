"""A dashboard and experiment manager for Ray RLlib."""
