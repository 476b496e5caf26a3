"""Configs that the user's own code builds: how they are described, and changed."""
