"""The job's own process. It starts an actor and reports on it, and never imports RLlib."""
