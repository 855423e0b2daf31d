"""`rcjax.transfer`."""
