"""Gymnasium's environments as tasks. Only `task` imports JAX, so that workers start quickly."""
