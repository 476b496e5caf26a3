"""What a spec can name beyond what is installed: data sets."""
