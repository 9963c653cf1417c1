"""The effects of library functions, methods and classes.

A function of the standard library is trusted only if it is listed. A function of an array package
is trusted unless its name or its arguments indicate a write.
"""

import enum
import sys
from collections.abc import Callable
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType
from typing import Any

from mrfast.compiler import library
from mrfast.compiler.library import get_dictionary, split_names


class Effect(enum.Enum):
    """The result of a library call.

    Only INSERT and EXTEND modify an argument, which is always the first argument.
    """

    INSPECT = enum.auto()  # an immutable value, without reading the arguments' items
    COMPUTE = enum.auto()  # an immutable value
    SELECT = enum.auto()  # an item of the first argument, or a later argument
    COPY = enum.auto()  # a new collection of the arguments' items
    MAP = enum.auto()  # a new collection of the results of its callback
    ZIP = enum.auto()  # a new collection of tuples, with one item of each argument
    BUILD = enum.auto()  # a new object that may refer to anything inside the arguments
    # Like BUILD, but may also be a view of an argument or an object inside an argument.
    ALIAS = enum.auto()
    INSERT = enum.auto()  # like SELECT, and stores the later arguments in the first
    EXTEND = enum.auto()  # like INSERT, but stores the items of the later arguments


class Category(enum.Enum):
    IMMUTABLE = enum.auto()
    CONTAINER = enum.auto()  # mutable or not, with methods that METHODS describes
    ARRAY = enum.auto()  # its items, attributes and slices may be views of it


def _build_effect_table(**names: str) -> dict[str, Effect]:
    return {name: Effect[effect] for effect, text in names.items() for name in text.split()}


FUNCTIONS = _build_effect_table(
    INSPECT="callable id isinstance issubclass len",
    COMPUTE="""all any ascii bin bool bytes chr complex float format hash hex int oct ord print
    range repr str bytes.fromhex bytes.maketrans float.fromhex int.from_bytes bisect.bisect_left
    bisect.bisect_right calendar.isleap calendar.monthrange calendar.timegm calendar.weekday
    decimal.Decimal fnmatch.fnmatch fnmatch.fnmatchcase json.dumps logging.critical logging.debug
    logging.error logging.exception logging.getLogger logging.info logging.warning os.fspath
    os.getenv os.getpid os.urandom re.compile re.escape re.sub struct.calcsize struct.pack
    struct.unpack time.asctime time.ctime time.gmtime time.localtime time.mktime time.monotonic
    time.perf_counter time.sleep time.strftime time.strptime time.time time.time_ns warnings.warn
    traceback.format_exc traceback.print_exc sys.exit mrfast.context.count
    mrfast.mrjob.compat.jobconf_from_env mrfast.mrjob.job.MRJob.increment_counter
    mrfast.mrjob.job.MRJob.set_status""",
    SELECT="max min next sum",
    COPY="""dict filter frozenset iter list reversed set sorted tuple bytearray array.array
    collections.Counter collections.OrderedDict collections.defaultdict collections.deque
    heapq.merge heapq.nlargest heapq.nsmallest itertools.chain itertools.compress itertools.cycle
    itertools.dropwhile itertools.filterfalse itertools.islice itertools.takewhile""",
    MAP="map",
    ZIP="enumerate zip itertools.product",
    BUILD="""abs dir divmod object pow round slice str.maketrans ast.literal_eval csv.DictReader
    csv.DictWriter csv.reader csv.writer decimal.localcontext email.utils.parsedate
    email.utils.parsedate_to_datetime fnmatch.filter gzip.compress gzip.decompress hmac.digest
    hmac.new io.BytesIO io.StringIO itertools.batched itertools.chain.from_iterable
    itertools.combinations itertools.combinations_with_replacement itertools.count
    itertools.groupby itertools.pairwise itertools.permutations itertools.starmap itertools.tee
    json.load json.loads operator.add operator.and_ operator.contains operator.eq
    operator.floordiv operator.ge operator.gt operator.le operator.lt operator.mod operator.mul
    operator.ne operator.neg operator.not_ operator.or_ operator.pow operator.sub operator.truediv
    operator.xor pickle.dumps random.Random re.findall re.finditer re.fullmatch re.match re.search
    re.split re.subn shlex.join shlex.quote shlex.split string.Template string.capwords
    struct.Struct contextlib.suppress codecs.decode codecs.encode pprint.pformat""",
    ALIAS="""memoryview dataclasses.fields dict.fromkeys functools.cmp_to_key functools.reduce
    itertools.accumulate itertools.repeat itertools.zip_longest operator.getitem
    operator.itemgetter mappingproxy types.SimpleNamespace typing.cast mrfast.context.to""",
    INSERT="""bisect.insort_left bisect.insort_right heapq.heapify heapq.heappop heapq.heappush
    heapq.heappushpop heapq.heapreplace operator.delitem operator.setitem""",
    EXTEND="operator.iadd operator.iconcat operator.ior json.dump",
)
# All public functions and classes of these modules have one effect.
_MODULES = _build_effect_table(
    COMPUTE="base64 binascii cmath datetime fractions genericpath html math os.path pathlib uuid"
    " zoneinfo",
    BUILD="difflib hashlib blake2 ipaddress statistics textwrap unicodedata urllib.parse zlib",
)
# These functions return an iterator, which is consumed when it is read.
_ITERATOR_FACTORIES = split_names(
    """enumerate filter iter map open reversed zip csv.DictReader csv.reader heapq.merge io.BytesIO
    io.StringIO re.finditer finditer __iter__ elements"""
)
# These functions subscript their arguments, which adds keys to a defaultdict.
SUBSCRIPTING = split_names(
    """operator.getitem operator.itemgetter operator.mod format format_map safe_substitute
    substitute translate __call__ __getitem__"""
)
# These functions take key-value pairs.
PAIR_CONSUMERS = split_names(
    """dict collections.OrderedDict collections.defaultdict operator.ior update __init__ __ior__"""
)

METHODS = _build_effect_table(
    INSPECT="__len__",
    COMPUTE="""count index isdisjoint issubset issuperset total digest hexdigest __contains__ __eq__
    __format__ __ge__ __gt__ __hash__ __le__ __lt__ __ne__ __repr__ __str__""",
    SELECT="get __getitem__",
    COPY="""copy difference elements intersection keys symmetric_difference union values tolist
    __iter__""",
    BUILD="items most_common",
    INSERT="""add append appendleft clear discard insert move_to_end pop popitem popleft remove
    reverse rotate send setdefault sort __delitem__ __next__ __setitem__""",
    EXTEND="""difference_update extend extendleft intersection_update subtract
    symmetric_difference_update update write writelines writerow writerows __init__""",
)
# These methods modify neither their receiver nor an argument.
TEXT_METHODS = frozenset(name for name in (*dir(str), *dir(bytes)) if name[0] != "_")
# These methods may modify their receiver, but no other argument.
ARGUMENT_READERS = split_names(
    """agg aggregate astype choice choices dot findall groupby isin join map merge quantize reindex
    safe_substitute sample sort_values substitute __enter__ __exit__"""
)
# These methods write a file or draw from a global random generator, on an object of any library
# class.
EXTERNAL_METHODS = split_names(
    "chmod dump hardlink_to mkdir plot rmdir rvs samples symlink_to tofile touch unlink"
)
EXTERNAL_PREFIXES = "sink_", "to_clipboard", "write_"
# With a destination, a method whose name starts with `to_` writes a file, unless it is listed here.
CONVERSION_METHODS = split_names("to_bytes to_dict to_frame to_numpy to_period to_timestamp")
DESTINATION_KEYWORDS = "buf", "con", "excel_writer", "name", "path"
# These methods modify a lock, a logger, a file or an argument, although their receiver is treated
# as immutable.
WRITING_METHODS = split_names(
    """acquire addFilter addHandler at pack_into release removeFilter removeHandler
    setLevel"""
)

# The array packages, including the date libraries that pandas uses.
_ARRAY_PACKAGES = split_names("numpy pandas polars pyarrow scipy dateutil pytz")
# Functions and methods of the array packages that return no view of an argument.
ARRAY_COMPUTATIONS = split_names(
    """all allclose any append argmax argmin argsort around array array_equal astype nan_to_num sort
    average bincount cdist clip concatenate convolve copy corrcoef cosine count_nonzero cov cross
    cumsum diff digitize dot empty_like euclidean flatnonzero flatten full_like histogram hstack
    idxmax idxmin inner interp inv isclose isin item max mean median min nanmax nanmean nanmin
    nansum nonzero norm ones_like outer percentile polyfit polyval prod quantile repeat round
    searchsorted solve stack std sum take tile to_dict to_list tolist trace unique var vstack where
    zeros_like"""
)
# The data frame methods that may return a view of the frame. Any other array method may also return
# a view.
FRAME_VIEW_METHODS = split_names("get head squeeze tail to_numpy transpose view")
# Other methods of an array or a data frame do not mutate it, unless `inplace` is passed.
ARRAY_MUTATORS = split_names(
    """byteswap drop_in_place fill hstack insert_column isetitem itemset partition pipe put
    replace_column resize scatter set_flags setfield setflags shrink_to_fit vstack"""
)
ARRAY_METADATA = split_names("dtype itemsize nbytes ndim shape size")
# From the third positional argument on, an array may be `out`. These functions take more input
# arguments.
ARRAY_INPUT_COUNTS = {"clip": 3, "einsum": 32, "interp": 5, "polyfit": 6, "where": 3}
# With one of these keywords, an argument may be written.
ARRAY_WRITE_KEYWORDS = ("copy", "inplace", "out", "overwrite")
_ARRAY_WRITERS = split_names(
    """copyto eval fill_diagonal fix isneginf isposinf memmap nditer open_memmap place
    put put_along_axis putmask to_pickle"""
)
_WRITER_NAME_PARTS = split_names(
    """.fs. _fs. config memory_map new_file new_stream option osfile output_stream random register
    save seed set_ setbuf seterr store write"""
)
_GENERATOR_FACTORIES = split_names("Generator PCG64 RandomState default_rng")

_IMMUTABLE_MODULES = split_names(
    "abc dataclasses datetime enum fractions ipaddress numbers pathlib typing uuid zoneinfo"
)
_CLASSES = {
    **dict.fromkeys(
        split_names(
            """NoneType NotImplementedType bool builtin_function_or_method bytes code complex
            ellipsis float function int method method_descriptor module object range slice str type
            wrapper_descriptor decimal.Decimal functools.partial logging.Logger
            logging.LoggerAdapter logging.RootLogger operator.attrgetter operator.itemgetter
            re.Match re.Pattern re.RegexFlag string.Template struct.Struct thread.RLock thread.lock
            time.struct_time types.GenericAlias types.UnionType urllib.parse.ParseResult
            urllib.parse.SplitResult"""
        ),
        Category.IMMUTABLE,
    ),
    **dict.fromkeys(
        split_names(
            """bytearray dict dict_items dict_keys dict_values frozendict frozenset list set tuple
            array.array collections.Counter collections.OrderedDict collections.defaultdict
            collections.deque hashlib.HASH os._Environ random.Random types.SimpleNamespace"""
        ),
        Category.CONTAINER,
    ),
}
_ARRAY_CLASSES = split_names("DataFrame Index Series ndarray Array ChunkedArray RecordBatch Table")
_ARRAY_SCALAR_CLASSES = split_names(
    "NAType NaTType Timedelta Timestamp dtype generic relativedelta tzinfo ufunc"
)
# This limit is far above the number of classes in a typical job.
_CLASS_CACHE_SIZE = 1024


def get_name(item: Any) -> str | None:
    """Return the qualified name of a library function or class, or None for any other object."""
    cls = type(item)
    if cls is FunctionType:  # `functools.wraps` can give any function a library's `__module__`
        module = item.__globals__.get("__name__")
    elif issubclass(cls, type | BuiltinFunctionType) or cls.__name__ == "cython_function_or_method":
        module = item.__module__
    elif cls is library.LRU_CACHE_WRAPPER:
        return library.get_public_name(item)
    else:
        return _find_exported_name(item) if is_array_function(cls.__module__) else None
    if isinstance(module, str) and (module.startswith("mrfast.") or is_array_function(module)):
        return f"{module}.{item.__qualname__}"
    return library.get_public_name(item)


def _find_exported_name(item: object) -> str | None:
    """Return the name of `item`, a callable of an array package such as a ufunc.

    Return None if a job created `item`.
    """
    modules = [get_dictionary(item).get("__module__"), type(item).__module__, "scipy.special"]
    for module in filter(None, (type(item).__module__.partition(".")[0], *modules)):
        for name, exported in get_dictionary(sys.modules.get(module)).items():
            if exported is item:
                return f"{module}.{name}"
    return None


def is_array_function(name: str) -> bool:
    return name.partition(".")[0] in _ARRAY_PACKAGES


def get_effect(name: str) -> Effect | None:
    """Return the effect of the function or class whose `get_name` result is `name`."""
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    *path, last = name.split(".")
    is_method = path != [] and (path[-1][0].isupper() or last.startswith("__"))
    if is_array_function(name):
        if last in _GENERATOR_FACTORIES:
            return Effect.BUILD
        # A method of a class that is not in the catalog.
        if is_method and not last.startswith(("from", "now", "today")):
            return None
        if last in _ARRAY_WRITERS or any(part in name.lower() for part in _WRITER_NAME_PARTS):
            return None
        return Effect.BUILD if last in ARRAY_COMPUTATIONS else Effect.ALIAS
    if is_method and path[0] not in _IMMUTABLE_MODULES:
        return None
    modules = ".".join(path[:1]), ".".join(path[:2])
    return next((_MODULES[module] for module in modules if module in _MODULES), None)


def returns_iterator(name: str) -> bool:
    return name in _ITERATOR_FACTORIES or name.startswith(("itertools.", "numpy.random."))


def _classify_type(cls: type) -> Category | None:
    """Return the category of `cls`, or None if its methods must be interpreted.

    The methods of a job's classes are interpreted, for example.
    """
    name = get_name(cls)
    if name is None:
        return None
    if is_array_function(name):
        bases = {base.__name__ for base in cls.__mro__}
        if bases & _ARRAY_CLASSES or "void" in bases:
            return Category.ARRAY
        return Category.IMMUTABLE if bases & _ARRAY_SCALAR_CLASSES else None
    if issubclass(cls, BaseException):
        return Category.CONTAINER
    is_immutable = name.partition(".")[0] in _IMMUTABLE_MODULES
    return Category.IMMUTABLE if is_immutable else _CLASSES.get(name)


get_category: Callable[[type], Category | None] = lru_cache(_CLASS_CACHE_SIZE)(_classify_type)


def is_value_method(name: str) -> bool:
    """Whether `name` is a method of any library class that a key or value can have."""
    if name in METHODS or name in TEXT_METHODS or hasattr(int, name) or hasattr(float, name):
        return True
    from datetime import datetime, timedelta
    from decimal import Decimal

    classes = [
        datetime,
        timedelta,
        Decimal,
        *_list_loaded_classes("fractions.Fraction pathlib.PurePath numpy.ndarray"),
    ]
    return (
        name in ARRAY_COMPUTATIONS
        or is_frame_method(name)
        or any(hasattr(cls, name) for cls in classes)
    )


def is_frame_method(name: str) -> bool:
    classes = _list_loaded_classes("pandas.DataFrame pandas.Series polars.DataFrame polars.Series")
    return any(hasattr(cls, name) for cls in classes)


def _list_loaded_classes(class_names: str) -> list[type]:
    paths = (name.split(".") for name in class_names.split())
    return [getattr(sys.modules[module], name) for module, name in paths if module in sys.modules]


def can_import(module: str) -> bool:
    """Whether the analysis may import `module`, which must be a standard module in the catalog."""
    names = (*FUNCTIONS, *_MODULES, "copy")
    is_covered = any(f"{name}.".startswith(f"{module}.") for name in names)
    return is_covered and module.partition(".")[0] in sys.stdlib_module_names
