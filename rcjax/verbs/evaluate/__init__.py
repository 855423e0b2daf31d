"""`rcjax.evaluate`."""
