"""Read, check and simulate cohorts."""
