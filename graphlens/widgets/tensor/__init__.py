"""A tensor's value on screen: as a picture, as numbers, and as the code that gives it."""
