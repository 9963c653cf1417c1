"""Copies an exception from a task to the caller, with its class name and message.

By default an exception unpickles as `cls(*args)`, which fails or changes the message if the
constructor has its own parameters. Deserialization tries these in order:

1. the exception's own pickle;
2. an instance created without its constructor, with the arguments and attributes that pickle;
3. a class of the same name whose `__str__` returns the message. It derives from the nearest class
   in the exception's MRO that unpickles.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from mrfast._native.callbacks.opaque import pickle_object, unpickle_object


class SerializedException(NamedTuple):
    """An exception as strings and bytes, which a process without the job's classes can forward."""

    module: str
    qualified_name: str
    message: str
    pickled: bytes | None
    classes: list[bytes | None]  # the pickled classes of the exception's MRO
    arguments: list[bytes | None]
    attributes: dict[str, bytes | None]
    members: list["SerializedException"]  # the members of an exception group

    def to_exception(self) -> BaseException:
        if self._is_equivalent(error := _unpickle_or_none(self.pickled)):
            return error  # type: ignore[no-any-return]
        classes = list(map(_unpickle_or_none, self.classes))
        with suppress(Exception):
            if self._is_equivalent(error := self._create_instance(classes[0])):
                return error
        for base in classes:
            with suppress(Exception):
                return self._create_instance(self._create_subclass(base))
        return self._create_subclass(Exception)(self.message)

    def _is_equivalent(self, error: object) -> bool:
        return (
            isinstance(error, BaseException)
            and type(error).__name__ == self.qualified_name.rpartition(".")[2]
            and _mask_addresses(_get_message(error)) == _mask_addresses(self.message)
        )

    def _create_subclass(self, base: type) -> type[BaseException]:
        namespace = {
            "__module__": self.module,
            "__qualname__": self.qualified_name,
            "__str__": lambda _: self.message,
            "__repr__": BaseException.__repr__,
        }
        return type(self.qualified_name.rpartition(".")[2], (base,), namespace)

    def _create_instance(self, cls: type[BaseException]) -> BaseException:
        builtin = next(base for base in cls.__mro__ if base.__module__ == "builtins")
        arguments = tuple(map(_unpickle_or_none, self.arguments))
        if self.members:
            arguments = (arguments[0], [member.to_exception() for member in self.members])
        elif None in self.arguments:
            arguments = (self.message,)
        error: BaseException = builtin.__new__(cls, *arguments)
        with suppress(TypeError):  # sets fields such as errno, if `arguments` fit the builtin
            builtin.__init__(error, *arguments)  # type: ignore[misc]
        error.args = arguments
        vars(error).update(
            (name, _unpickle_or_none(value)) for name, value in self.attributes.items() if value
        )
        return error


def serialize_exception(error: BaseException) -> SerializedException:
    cls, arguments, members = type(error), error.args, []
    if isinstance(error, BaseExceptionGroup):
        arguments, members = (error.message,), list(map(serialize_exception, error.exceptions))
    return SerializedException(
        str(cls.__module__),
        cls.__qualname__,
        _get_message(error),
        _pickle_or_none(error),
        [_pickle_or_none(base) for base in cls.__mro__ if issubclass(base, BaseException)],
        list(map(_pickle_or_none, arguments)),
        {name: _pickle_or_none(value) for name, value in vars(error).items()},
        members,
    )


def _get_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"  # as the traceback module prints it


def _mask_addresses(message: str) -> str:
    """Remove the addresses in default reprs, which differ between copies of an object."""
    return re.sub(r" at 0x[0-9a-f]+", "", message)


def _pickle_or_none(value: object) -> bytes | None:
    with suppress(Exception):
        return pickle_object(value)
    return None


def _unpickle_or_none(pickled: bytes | None) -> Any:
    with suppress(Exception):
        return unpickle_object(pickled) if pickled else None
    return None
