"""Ensures that an instance of a job's class is unpickled with that job's version of the class.

Such a pickle has a suffix after its STOP opcode: the token of its ImportScope and a zero byte.
"""

import io
import operator
import pickle
from typing import Any

from mrfast.process_state import imports


class _ScopedUnpickler(pickle.Unpickler):
    scope: imports.ImportScope

    def find_class(self, module: str, name: str) -> Any:
        return operator.attrgetter(name)(self.scope.resolve_module(module))


def tag_pickle(pickled: bytes) -> bytes:
    scope = imports.find_scope_in(pickled)
    return pickled if scope is None else pickled + scope.token + b"\0"


def load_pickle(pickled: bytes) -> Any:
    scope = None if pickled[-1] else imports.get_scope(pickled[-1 - imports.TOKEN_BYTES : -1])
    if scope is None or scope is imports.get_active_scope():
        return pickle.loads(pickled)
    unpickler = _ScopedUnpickler(io.BytesIO(pickled))
    unpickler.scope = scope
    return unpickler.load()
