"""`rcjax.reproduce`."""
