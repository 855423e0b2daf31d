"""`rcjax.check`."""
