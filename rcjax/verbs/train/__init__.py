"""`rcjax.train`."""
