"""Real execution: kernels on this machine, their calibration, and the check of predictions."""
