"""Which input or output of one model is which of another, whether b's names tell the truth, and their repair."""
