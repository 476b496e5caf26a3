"""Many runs from one spec: drawing them, stopping poor ones, and ranking them."""
