"""Stand-ins that run the CUDA path on a CPU. They are test tools, and say nothing about speed."""
