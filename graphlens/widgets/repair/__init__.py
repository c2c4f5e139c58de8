"""Repairing and renaming by clicks."""
