"""Stable-Baselines3's models, read as data."""
