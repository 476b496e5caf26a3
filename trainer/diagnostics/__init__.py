"""What a job measures beyond RLlib's own metrics. The server draws the findings from it."""
