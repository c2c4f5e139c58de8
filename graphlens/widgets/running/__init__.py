"""Running the model from the explorer."""
