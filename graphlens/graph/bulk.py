"""Building many objects at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 20_000


@contextmanager
def in_bulk() -> Iterator[None]:
    """Pauses the cycle collector, whose passes over a growing heap would double the time and find nothing."""
    if was_enabled := gc.isenabled():  # Otherwise another thread may be just about to enable it for good.
        gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY and not gc.get_freeze_count():
            # Moves the new objects to the oldest generation, sparing them the two passes that would take them there.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
