"""How readings arise from true values: stated laws, error bars and replicates."""
