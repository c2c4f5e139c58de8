"""Measuring and judging one pair of values."""
