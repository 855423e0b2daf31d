"""Runs any algorithm over many cells: vmap, devices, RAM, checkpoints. It knows no RL."""
