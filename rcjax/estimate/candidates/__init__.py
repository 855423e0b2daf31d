"""The sources of hard policies."""
