"""The runtime inside a SimPy environment, where jobs arrive and devices fail."""
