"""The search for the best adapter around a frozen policy, one strategy to a file."""
