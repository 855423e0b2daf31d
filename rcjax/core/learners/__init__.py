"""Learners, which supply batches and a loss."""
