"""`rcjax.classify`."""
