"""The explorer and the report. Python holds the logic and writes the HTML; JavaScript does what must be instant.

The explorer's components act on its controller, which imports none of them; assembly.py lists them. Slow work goes
through base/task.py, and every change to the state holds the controller's lock.
"""

from .base.code import shown

__all__ = ["shown"]
