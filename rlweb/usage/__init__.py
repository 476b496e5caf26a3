"""Where the time of a run goes, and what runs and nodes use of what is reserved."""
