"""The fast path: what replaces the slow parts of a built Algorithm.

Each part replaces methods of RLlib's own objects, and adds nothing to their classes, config or
state, so that a checkpoint is RLlib's own. The parts work on RLlib's private attributes, and
`tests/fast` compares each with what it replaces.
"""
