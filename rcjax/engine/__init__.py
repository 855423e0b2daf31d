"""Runs any algorithm over many cells: vmap, devices, memory, checkpoints. It knows no RL."""
