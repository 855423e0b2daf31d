"""Storing policies, and importing those of other libraries."""
