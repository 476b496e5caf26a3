"""The ledger of episodes, with each agent's module."""
