"""From a diagnosis to a model that people can ship: actions chosen by measurement, and the code that applies them."""
