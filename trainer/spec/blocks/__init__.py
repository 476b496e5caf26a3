"""The parts of a spec beside RLlib's config, such as `stop` and `self_play`."""
