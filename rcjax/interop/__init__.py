"""Other libraries' environments and policies."""
