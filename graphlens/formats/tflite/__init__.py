"""TFLite and Circle, two flatbuffer formats with nearly the same schema. dialects.py has what differs."""
