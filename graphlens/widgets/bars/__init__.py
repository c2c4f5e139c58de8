"""The controls around the diagram and the side panel."""
