"""A job's temporary directory on remote storage."""

import io
from contextlib import suppress

from mrfast.storage import shared_names
from mrfast.storage.remote.stores import get_store


class RemoteTemporaryDirectory:
    """A new directory in `parent`.

    The constructor also removes the directories that killed jobs left in `parent`.
    """

    def __init__(self, parent: str) -> None:
        self._store = get_store(parent)
        self.path = f"{parent}/{shared_names.generate_name()}"
        try:
            self._store.create_directory(self.path, private=True)
            # On an object store, this makes the directory exist, and tests the permission early.
            if not self._store.renames_directories:
                self._store.upload_file(io.BytesIO(), f"{self.path}/.keep")
        except OSError:
            self.cleanup()
            raise
        with suppress(OSError):  # the job does not depend on this cleanup
            for entry in self._store.list_directory(parent):
                if shared_names.is_abandoned(entry.name):
                    self._store.discard_path(entry.path, is_directory=True)

    def cleanup(self) -> None:
        self._store.discard_path(self.path, is_directory=True)
