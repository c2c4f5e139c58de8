"""Comparing and diagnosing models as programs use them: on recorded calls, and on inputs of several sizes."""
