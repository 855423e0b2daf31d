"""`rcjax.verify`."""
