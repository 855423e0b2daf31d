"""`rcjax.export`."""
