"""The data structures and names that every other part shares."""
