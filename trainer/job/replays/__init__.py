"""What a replay shows beside its video: estimates, returns and action probabilities."""
