"""What a task is, how it is named and checked, and the built-in ones."""
