"""C between finite tasks, from the exact return of every policy."""
