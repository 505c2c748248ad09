"""One module per question, each with its result type."""
