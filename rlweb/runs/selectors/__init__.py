"""What reads runs, jobs and checkpoints, or works something out from them. Nothing here writes."""
