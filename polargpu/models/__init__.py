"""Language models: raw text in, scores out."""
