"""TensorFlow: GraphDef, SavedModel and concrete functions."""
