"""Reduces the cost of Python's cyclic garbage collection, mainly during start-up."""

import gc

# Jobs create few cycles, and the default of one collection per 700 containers costs them 10%.
GC_THRESHOLD = 50_000


class pause_gc:
    """Disables garbage collection during imports, which create many objects and no garbage.

    This is a class so that `mrfast/__init__.py` can enter it before contextlib is imported.
    """

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if not gc.get_freeze_count():
            # Move all objects to the oldest generation, so that the next collection skips them.
            gc.freeze()
            gc.unfreeze()
        if self._was_enabled:
            gc.enable()


def configure_gc() -> None:
    """Freeze all existing objects and raise the threshold.

    Call this function only in processes that mrfast owns.
    """
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
