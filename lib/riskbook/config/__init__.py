"""Study files and settings."""
