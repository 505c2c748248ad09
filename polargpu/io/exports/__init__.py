"""What each collector's fields mean."""
