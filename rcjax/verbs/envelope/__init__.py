"""Envelopes: where the user's own policies solve the variants of a task. Nothing is trained."""
