"""Both papers' experiments, on any corpus."""
