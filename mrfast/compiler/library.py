"""Classifies the standard library: which functions are pure and which types are immutable.

A pure call has no side effect, so a record can call it in CPython and still fall back later.
"""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

from mrfast._native import _core

__all__ = ["FACTORIES", "Counter", "defaultdict", "is_trusted"]

_FACTORY_TYPES = {
    _core.DefaultFactory.INT: int,
    _core.DefaultFactory.FLOAT: float,
    _core.DefaultFactory.STR: str,
    _core.DefaultFactory.LIST: list,
    _core.DefaultFactory.SET: set,
    _core.DefaultFactory.DICT: dict,
    _core.DefaultFactory.COUNTER: Counter,
}
# The factory types, indexed by DefaultFactory.
FACTORIES = tuple(_FACTORY_TYPES[factory] for factory in sorted(_core.DefaultFactory))
# These are the limits of csrc/value/decimal.h.
DECIMAL_DIGITS = 18
DECIMAL_SCALE = 15
SCALARS = frozenset((NoneType, bool, int, float, str, bytes))
MUTABLES = frozenset((list, dict, set, Counter, defaultdict))
CONTAINERS = MUTABLES | {tuple, frozenset}


def split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PURE_MODULES = split_names(
    "base64 binascii cmath datetime fractions html ipaddress math statistics unicodedata"
    " urllib.parse"
)
_PURE_FUNCTIONS = split_names(
    """abs ascii bin bool bytes chr complex divmod float format hash hex int len list oct ord pow
    range repr round str tuple bytes.fromhex bytes.maketrans dict.fromkeys float.fromhex
    int.from_bytes str.maketrans ast.literal_eval bisect.bisect_left bisect.bisect_right
    calendar.isleap calendar.monthrange calendar.timegm calendar.weekday csv.reader decimal.Decimal
    email.utils.parsedate email.utils.parsedate_to_datetime fnmatch.fnmatch fnmatch.fnmatchcase
    hashlib.md5 hashlib.sha1 hashlib.sha256 hashlib.sha512 json.dumps json.loads operator.add
    operator.and_ operator.contains operator.eq operator.floordiv operator.ge operator.getitem
    operator.gt operator.le operator.lt operator.mod operator.mul operator.ne operator.neg
    operator.or_ operator.pow operator.sub operator.truediv operator.xor os.path.basename
    os.path.dirname os.path.join os.path.normpath os.path.split os.path.splitext re.compile
    re.escape re.findall re.finditer re.fullmatch re.match re.search re.split re.sub re.subn
    shlex.split string.capwords struct.pack struct.unpack textwrap.shorten textwrap.wrap
    time.asctime time.ctime time.gmtime time.localtime time.mktime time.strftime time.strptime
    time.time zlib.adler32 zlib.crc32"""
)
_TRUSTED_TYPES = split_names(
    """builtins.complex builtins.int builtins.range datetime.IsoCalendarDate datetime.date
    datetime.datetime datetime.time datetime.timedelta datetime.timezone decimal.Decimal
    fractions.Fraction hashlib.HASH ipaddress.IPv4Address ipaddress.IPv4Network
    ipaddress.IPv6Address ipaddress.IPv6Network re.Match re.Pattern re.RegexFlag time.struct_time
    urllib.parse.ParseResult urllib.parse.SplitResult zoneinfo.ZoneInfo"""
)
# The methods that mutate a container or an object of a trusted type.
MUTATORS = split_names(
    """add append clear difference_update discard extend insert intersection_update pop popitem
    remove reverse setdefault sort subtract symmetric_difference_update update"""
)

# Maps internal names of modules and functions to public names. The last two entries are new in
# Python 3.15.
_PUBLIC_NAMES = {"posixpath": "os.path", "math.integer": "math", "re.prefixmatch": "re.match"}
LRU_CACHE_WRAPPER = type(cache(abs))
STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def is_installed(path: str) -> bool:
    return "-packages" + os.sep in path


def is_standard(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) and not is_installed(path)


def get_package_name(function: object) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def is_settings_reader(function: FunctionType) -> bool:
    """Whether the result of `function` depends only on its arguments and on os.environ."""
    return (
        f"{function.__module__}.{function.__qualname__}" == "mrfast.mrjob.compat.jobconf_from_env"
    )


def _get_public_module_name(module: str) -> str:
    return _PUBLIC_NAMES.get(module, module.lstrip("_"))


def is_standard_module(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def _get_class_name(cls: type) -> str | None:
    module = sys.modules.get(cls.__module__)
    path = getattr(module, "__file__", None)
    if module is None or not is_standard_module(cls.__module__):
        return None
    if path is not None and not is_standard(path) and not path.endswith(".so"):
        return None
    return f"{_get_public_module_name(cls.__module__)}.{cls.__qualname__}"


def get_public_name(function: object) -> str | None:
    """Return the public name of a standard library function or class, otherwise None."""
    name = None
    if type(function) is LRU_CACHE_WRAPPER:
        function = vars(function).get("__wrapped__")
    if isinstance(function, type):
        name = _get_class_name(function)
    elif isinstance(function, FunctionType):
        if is_standard(function.__code__.co_filename):
            module = _get_public_module_name(function.__globals__["__name__"])
            name = f"{module}.{function.__code__.co_qualname}"
    elif isinstance(function, BuiltinFunctionType):
        owner = function.__self__
        if function is str.maketrans or function is bytes.maketrans:
            name = function.__qualname__
        elif isinstance(owner, type) and (prefix := _get_class_name(owner)):
            name = f"{prefix}.{function.__name__}"
        elif isinstance(owner, ModuleType) and is_standard_module(owner.__name__):
            module = _get_public_module_name(owner.__name__)
            name = f"{module}.{function.__name__.removeprefix('openssl_')}"
    return name and _PUBLIC_NAMES.get(name, name.removeprefix("builtins."))


def is_pure(name: str) -> bool:
    module = "urllib.parse" if name.startswith("urllib.parse.") else name.partition(".")[0]
    return name in _PURE_FUNCTIONS or module in _PURE_MODULES


def is_pure_module(name: str) -> bool:
    """Whether compiled code supports the module `name`, and may import it without side effects."""
    return name in ("collections", "heapq", "io", "itertools", "string", *_PURE_MODULES) or any(
        function.startswith(f"{name}.")
        for function in _PURE_FUNCTIONS
        if name in sys.stdlib_module_names
    )


def get_pure_module_globals() -> Iterator[object]:
    """Yield the globals that configure pure calls, such as urllib.parse.uses_netloc."""
    for name in (*_PURE_MODULES, "html.entities"):
        if name in sys.modules:
            yield from vars(sys.modules[name]).values()


def is_trusted(cls: type) -> bool:
    """Whether an instance of `cls`, which has no VM representation, may be passed to pure calls."""
    return _get_class_name(cls) in _TRUSTED_TYPES


def is_data(value: object) -> bool:
    cls = type(value)
    return cls in SCALARS or cls in CONTAINERS or is_trusted(cls)


def is_immutable(value: object) -> bool:
    if type(value) is tuple or type(value) is frozenset:
        return all(map(is_immutable, value))
    cls = type(value)
    return cls in SCALARS or (cls not in CONTAINERS and is_trusted(cls) and cls.__name__ != "HASH")


def are_decimals_exact() -> bool:
    """Whether the decimal context rounds no sum or product that csrc/value/decimal.h can hold.

    The context must also format an exponent with a capital E.
    """
    if "decimal" not in sys.modules:
        return False
    context = sys.modules["decimal"].getcontext()
    # Under ROUND_FLOOR, 1 - 1 is a negative zero.
    is_default_rounding = context.rounding != "ROUND_FLOOR" and not context.clamp
    return is_default_rounding and bool(
        context.capitals and min(context.prec, context.Emax, -context.Emin) >= DECIMAL_DIGITS
    )


def get_tagged_types() -> tuple[type | None, ...]:
    """Return a tuple, indexed by `Tag`, of the Python type of each primitive and container."""
    datetime_module = sys.modules.get("datetime")
    types: dict[int, type | None] = {
        _core.Tag.NONE: NoneType,
        _core.Tag.BOOL: bool,
        _core.Tag.INT: int,
        _core.Tag.FLOAT: float,
        _core.Tag.STR: str,
        _core.Tag.BYTES: bytes,
        _core.Tag.DATE: getattr(datetime_module, "date", None),
        _core.Tag.DATETIME: getattr(datetime_module, "datetime", None),
        _core.Tag.TUPLE: tuple,
        _core.Tag.LIST: list,
        _core.Tag.DICT: dict,
        _core.Tag.COUNTER: Counter,
        _core.Tag.DEFAULTDICT: defaultdict,
        _core.Tag.SET: set,
        _core.Tag.FROZENSET: frozenset,
    }
    return tuple(map(types.get, range(max(types) + 1)))


def build_tag_table(predicate: Callable[[type], bool]) -> tuple[bool | None, ...]:
    """Return `predicate(cls)` for the type of each tag: the operand of `vm.test_tag`."""
    return tuple(None if cls is None else predicate(cls) for cls in get_tagged_types())


def is_named_tuple(cls: Any) -> bool:
    """Whether `cls` was created by namedtuple() or NamedTuple, and overrides no accessor."""
    if not isinstance(cls, type) or cls.__bases__ != (tuple,):
        return False
    if vars(cls).keys() & {"__init__", "__getitem__", "__getattribute__", "__iter__"}:
        return False
    return str(getattr(cls.__new__, "__module__", "")).startswith("namedtuple_")


def get_dictionary(item: object) -> dict[str, Any]:
    """Return the instance dictionary of `item`, or an empty one."""
    try:
        namespace = object.__getattribute__(item, "__dict__")
    except AttributeError:
        return {}
    return namespace if isinstance(namespace, dict) else {}
