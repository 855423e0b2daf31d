"""Runs any algorithm over many cells: vmap, devices, progress. It knows no RL."""
