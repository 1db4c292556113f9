"""What a run gives: its figures and tables."""
