"""The parts that work on a Learner. Each module's `install` takes one, and may step aside."""
