"""From a service to ordinary input files."""
