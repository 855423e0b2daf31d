"""`rcjax.sweep`."""
