"""`rcjax.order`."""
