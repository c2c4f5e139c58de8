"""TFLite and Circle, which share a schema but for a few types and operators."""
