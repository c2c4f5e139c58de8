"""A run's values: storing, saving, dequantising and summarising them."""
