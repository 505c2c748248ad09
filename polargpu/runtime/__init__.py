"""Where work runs: the device, threads, blocks of rows and the cluster."""
