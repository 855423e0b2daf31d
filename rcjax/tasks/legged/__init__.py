"""Legged robots, from the files that tell a deployed policy what it sees and what it drives."""
