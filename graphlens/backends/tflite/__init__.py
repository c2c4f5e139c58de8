"""What the runtimes of TFLite and Circle models share."""
