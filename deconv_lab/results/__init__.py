"""What users get back: the fit, its intervals, checks and summary."""
