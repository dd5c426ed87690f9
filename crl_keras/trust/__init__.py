"""What a run can say of itself with no labels: verdicts, the causal graph, unfamiliar frames."""
