"""A run's checkpoints: which are kept, which are trusted, and who starts from them."""
