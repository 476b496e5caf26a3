"""The histograms, images, videos and text that a run's callbacks log."""
