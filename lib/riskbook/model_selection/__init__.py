"""Cross-validation, the bootstrap, external validation and model comparisons."""
