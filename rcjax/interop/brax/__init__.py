"""The checkpoints of brax's trainers."""
