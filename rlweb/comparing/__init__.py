"""Many runs at once: the list, comparisons, statistics and exports."""
