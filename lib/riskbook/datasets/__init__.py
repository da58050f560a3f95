"""Simulated and public cohorts, and loading a study's cohort."""
