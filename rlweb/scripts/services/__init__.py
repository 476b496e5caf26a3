"""What people do to scripts, and what a running script asks for."""
