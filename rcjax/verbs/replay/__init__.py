"""`rcjax.replay`."""
