"""The runtime model (compiled). It knows nothing of SimPy, pandas, files or linear algebra."""
