"""LiteRT, which runs TFLite models."""
