"""Users' own scripts, run as they are, and the runs that they make."""
