"""Lowers instances of the job's classes that do not escape, super(), getattr() and hasattr()."""

from collections.abc import Mapping, Sequence
from types import FunctionType, MemberDescriptorType
from typing import Any

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.builder import UnbindLocals
from mrfast.compiler.ir.opcodes import parse_signature
from mrfast.compiler.ir.operands import (
    MISSING,
    NONE,
    Constant,
    InlinedFunction,
    Label,
    Operand,
    Register,
    StarredArgument,
    VirtualObject,
    is_none,
)
from mrfast.compiler.lowering import operators
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.guards import ABSENT, get_class_attribute
from mrfast.compiler.lowering.iteration import unpack_starred_argument
from mrfast.compiler.lowering.registry import register_intrinsic

# A class that overrides one of these methods does more than store attributes.
_HOOKS = ("__new__", "__getattribute__", "__getattr__", "__del__")


class Instance(VirtualObject):
    """An object whose attributes are variables. It cannot be yielded or stored in a container."""

    def __init__(self, builder: Lowering, cls: type) -> None:
        self.cls = cls
        self._builder = builder
        self._fields: dict[str, Register] = {}
        self._read_from_class: set[str] = set()
        self._unbind_node = UnbindLocals()
        builder.nodes.append(self._unbind_node)

    def load_attribute(self, name: str) -> Operand:
        builder, attribute = self._builder, _read_class_attribute(self._builder, self.cls, name)
        if (
            name in self._fields
            or attribute is ABSENT
            or isinstance(attribute, MemberDescriptorType)
        ):
            field = self._get_field(name)
            builder.emit_branch_if_bound(field, Label(), when=False)
            return builder.take_snapshot(field)
        self._read_from_class.add(name)
        return builder.load_persistent(self.cls, name) or _bind_class_attribute(
            builder, attribute, self, self.cls
        )

    def store_attribute(self, name: str, value: Register) -> None:
        if not _is_inherited_from_object(self._builder, self.cls, "__setattr__"):
            raise Unsupported(f"{self.cls.__name__} overrides __setattr__")
        self.store_field(name, value)

    def store_field(self, name: str, value: Register) -> None:
        attribute = _read_class_attribute(self._builder, self.cls, name)
        is_supported = self.cls.__dictoffset__ and (
            attribute is ABSENT or library.is_data(attribute)
        )
        if name in self._read_from_class or not (
            is_supported or isinstance(attribute, MemberDescriptorType)
        ):
            raise Unsupported(
                f"assigns {name}, which is also a class attribute of {self.cls.__name__}"
            )
        self._builder.emit_move(value, self._get_field(name))

    def to_register(self) -> Register:
        raise Unsupported(f"a {self.cls.__name__} is used as a value")

    def _get_field(self, name: str) -> Register:
        if name not in self._fields:
            self._fields[name] = Register(is_variable=True)
            self._unbind_node.registers.append(self._fields[name])
        return self._fields[name]


def _read_class_attribute(builder: Lowering, cls: type, name: str) -> Any:
    return builder.guards.add_guard(get_class_attribute, cls, name)


def _is_inherited_from_object(builder: Lowering, cls: type, name: str) -> bool:
    return _read_class_attribute(builder, cls, name) is get_class_attribute(object, name)


def _bind_class_attribute(
    builder: Lowering, attribute: object, receiver: Operand, cls: type
) -> Operand:
    """Apply the descriptor protocol to `attribute` of `cls`, read through `receiver`."""

    def bind_method(function: object, first: Operand) -> InlinedFunction:
        return InlinedFunction(
            lambda rest, keywords: builder.lower_call(
                builder.load_object(function), first, *rest, keywords=keywords
            )
        )

    if type(attribute) is FunctionType:
        return bind_method(attribute, receiver)
    if type(attribute) is classmethod:
        return bind_method(attribute.__func__, builder.load_object(cls))
    if type(attribute) is staticmethod:
        return builder.load_object(attribute.__func__)
    if type(attribute) is property and attribute.fget is not None:
        return builder.lower_call(builder.load_object(attribute.fget), receiver)
    if hasattr(type(attribute), "__get__"):
        raise Unsupported(f"an attribute of a {cls.__name__} is computed")
    return builder.load_object(attribute)


def create_instance(
    builder: Lowering, cls: type, arguments: Sequence[Operand], keywords: Mapping[str, Operand]
) -> Instance:
    initializer = _read_class_attribute(builder, cls, "__init__")
    is_supported = type(cls) is type and all(
        _is_inherited_from_object(builder, cls, name) for name in _HOOKS
    )
    if not is_supported or type(initializer) is not FunctionType:
        raise Unsupported(f"calls {cls.__qualname__}")
    instance = Instance(builder, cls)
    is_generated = initializer.__code__.co_qualname.startswith("__create_fn__.")
    if is_generated and "__dataclass_fields__" in vars(cls):
        _initialize_dataclass(builder, instance, arguments, keywords)
    elif not is_none(
        builder.lower_call(
            builder.load_object(initializer), instance, *arguments, keywords=keywords
        )
    ):
        raise Unsupported(f"the __init__ of {cls.__name__} may return a value other than None")
    return instance


def _initialize_dataclass(
    builder: Lowering,
    instance: Instance,
    arguments: Sequence[Operand],
    keywords: Mapping[str, Operand],
) -> None:
    """Emit the equivalent of the generated __init__, which has no source."""
    import dataclasses

    cls: Any = instance.cls
    fields, code = dataclasses.fields(cls), cls.__init__.__code__
    names = [field.name for field in fields]
    if arguments and isinstance(last := arguments[-1], StarredArgument) and not keywords:
        arguments = [
            *arguments[:-1],
            *unpack_starred_argument(builder, last, len(names) - len(arguments) + 1),
        ]
    bound_arguments = parse_signature(",".join(f"{name}=" for name in names)).bind_arguments(
        arguments, keywords
    )
    if bound_arguments is None or [*code.co_varnames[1 : code.co_argcount]] != names:
        raise Unsupported(f"this form of {cls.__name__}() is not compiled")
    if code.co_kwonlyargcount or not cls.__dataclass_params__.init:
        raise Unsupported(f"calls {cls.__name__}")
    store = instance.store_field if cls.__dataclass_params__.frozen else instance.store_attribute
    for field, operand in zip(fields, bound_arguments, strict=True):
        if operand is MISSING and field.default is not dataclasses.MISSING:
            operand = builder.load_object(field.default)
        elif operand is MISSING and field.default_factory is not dataclasses.MISSING:
            operand = builder.lower_call(builder.load_object(field.default_factory))
        elif operand is MISSING:
            raise Unsupported(f"{cls.__name__}() has no argument for the field {field.name}")
        store(field.name, builder.to_snapshot_register(operand))
    if "__post_init__" in code.co_names:
        builder.lower_call(instance.load_attribute("__post_init__"))


class _Super(VirtualObject):
    def __init__(
        self, builder: Lowering, start_class: object, receiver: Operand, cls: type
    ) -> None:
        self._builder = builder
        self._start_class = start_class
        self._receiver = receiver
        self._cls = cls

    def load_attribute(self, name: str) -> Operand:
        attribute = self._builder.guards.add_guard(
            _find_inherited_attribute, self._cls, name, self._start_class
        )
        if attribute is vars(object)["__init__"]:
            return InlinedFunction(_call_object_init)
        is_method = type(attribute) in (FunctionType, classmethod, staticmethod, property)
        if not is_method or self._builder.load_persistent(self._cls, name):
            raise Unsupported(f"super().{name} is not a method")
        return _bind_class_attribute(self._builder, attribute, self._receiver, self._cls)

    def to_register(self) -> Register:
        raise Unsupported("super() is used as a value")


def _call_object_init(arguments: Sequence[Operand], keywords: Mapping[str, Operand]) -> Operand:
    if arguments or keywords:
        raise Unsupported("object.__init__ takes no arguments")
    return NONE


def _find_inherited_attribute(cls: type, name: str, start_class: type) -> object:
    bases = cls.__mro__[cls.__mro__.index(start_class) + 1 :] if start_class in cls.__mro__ else ()
    return next((vars(base)[name] for base in bases if name in vars(base)), ABSENT)


@register_intrinsic("super", "after=, receiver=, /")
def _lower_super(builder: Lowering, start_class: Operand, receiver: Operand) -> Operand:
    code = builder.scope.function.__code__
    is_method = "__class__" in code.co_freevars and code.co_argcount
    if start_class is MISSING and is_method and builder.scope.parent is None:
        start_class, receiver = (
            builder.load_name("__class__"),
            builder.load_name(code.co_varnames[0]),
        )
    if isinstance(start_class, Constant) and isinstance(receiver, Instance):
        return _Super(builder, start_class.value, receiver, receiver.cls)
    if isinstance(start_class, Constant) and isinstance(receiver, Constant):
        return _Super(builder, start_class.value, receiver, type(receiver.value))
    raise Unsupported("this form of super() is not compiled")


def _is_attribute_set(builder: Lowering, owner: Operand, name: Operand) -> bool:
    """Whether the constant `owner` has the attribute `name`. Raises Unsupported if unknown."""
    value, text = getattr(owner, "value", None), getattr(name, "value", None)
    if library.is_data(value) or type(text) is not str or text.startswith("__"):
        raise Unsupported(
            "getattr() and hasattr() are compiled only for objects of the job's classes and modules"
        )
    if hasattr(type(value), "__getattr__") or hasattr(value, "__getattr__"):
        raise Unsupported(f"the attribute {text} may be computed")
    return (
        bool(builder.load_persistent(value, text))
        or builder.guards.find_attribute(value, text) is not ABSENT
    )


@register_intrinsic("hasattr", "owner, name, /")
def _lower_hasattr(builder: Lowering, owner: Operand, name: Operand) -> Operand:
    return Constant(_is_attribute_set(builder, owner, name), is_literal=False)


@register_intrinsic("getattr", "owner, name, default=, /")
def _lower_getattr(builder: Lowering, owner: Operand, name: Any, default: Operand) -> Operand:
    if _is_attribute_set(builder, owner, name) or default is MISSING:
        return operators.lower_attribute(builder, owner, name.value)
    return (
        builder.load_object(default.value)
        if isinstance(default, Constant)
        else builder.to_opaque_register(default)
    )
