"""The built-in policies, and the adapter that stands in for a policy in Python (compiled)."""
