"""From tasks to a verdict: experts, candidates, the search for adapters and the audit."""
