"""Hardware counters, read live through libpapi."""
