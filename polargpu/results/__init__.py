"""The results folder, its cache, and the record of a run."""
