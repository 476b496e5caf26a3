"""Results from elsewhere: Tune's trial folders."""
