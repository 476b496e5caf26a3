"""The Ray Jobs client, the cluster's nodes, and whether bundles fit them."""
