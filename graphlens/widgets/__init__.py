"""The explorer and the report. Python holds the logic and writes the HTML; JavaScript does what must be instant."""

from .base.code import shown

__all__ = ["shown"]
