"""One module per kind of file. Each has `inspect`, which finds the columns, and `read`, which yields tables."""
