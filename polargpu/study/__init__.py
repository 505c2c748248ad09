"""A study's settings and inputs, and the job that works through them."""
