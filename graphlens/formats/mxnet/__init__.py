"""MXNet: symbol JSON and its params."""
