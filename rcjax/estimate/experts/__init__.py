"""Solving one task alone: trained experts, and constant actions."""
