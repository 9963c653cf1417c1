"""The loader of the modules that an import scope owns."""

import os
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrfast.process_state.data_files import DataFiles


class RecordingLoader(SourceFileLoader):
    """Records a file's source in `sources` on the first load, and reuses that version later."""

    def __init__(
        self, name: str, path: str, sources: dict[str, bytes], data_files: "DataFiles | None"
    ) -> None:
        super().__init__(name, path)
        self._sources = sources
        self._data_files = data_files

    def exec_module(self, module: ModuleType) -> None:
        if self._data_files is None:
            return super().exec_module(module)
        code = self.get_code(module.__name__)
        assert code is not None
        with self._data_files.record_reads(code):
            return exec(code, vars(module))

    def get_code(self, fullname: str) -> CodeType | None:
        source = self.get_data(self.path)
        if self._sources.setdefault(self.path, source) == source:
            return super().get_code(fullname)
        return self.source_to_code(self._sources[self.path], self.path)

    def get_data(self, path: str) -> bytes:
        # Python accepts a .pyc if the source's size and its mtime in whole seconds are unchanged.
        if path.endswith(".pyc") and os.stat(path).st_mtime_ns <= os.stat(self.path).st_ctime_ns:
            raise FileNotFoundError(path)
        return super().get_data(path)
