"""Results as plain data: run folders, tables, plots and the report. Imports no JAX."""
