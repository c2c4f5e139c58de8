"""Moving about a model: the diagram, Back and Forward, and the names that tensors had in model a."""
