"""Speech and noise: manifests, alignments and synthetic voices."""
