"""`rcjax.represent`."""
