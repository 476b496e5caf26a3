"""Users' code, as snapshots. It is stored, parsed and shown here, and never imported."""
