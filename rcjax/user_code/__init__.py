"""Loading the user's own Python files."""
