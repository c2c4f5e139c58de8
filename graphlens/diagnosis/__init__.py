"""Finding by experiment what makes two models, or two runtimes, give different outputs."""
