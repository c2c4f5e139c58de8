"""The workers. They need only numpy, their runtime and Python 3.8."""
