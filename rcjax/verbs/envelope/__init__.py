"""Envelopes: where given policies solve a task as its options vary, with no training."""
