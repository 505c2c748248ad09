"""Input files to arrays."""
