"""`rcjax.compare`."""
