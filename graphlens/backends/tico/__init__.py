"""TICO's reference runtime, which runs Circle models."""
