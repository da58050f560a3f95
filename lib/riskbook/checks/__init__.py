"""Checks for leakage, duplicates, missing-value codes and data drift."""
