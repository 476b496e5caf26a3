"""What changes runs, jobs and checkpoints. `actions` has launch, stop and delete."""
