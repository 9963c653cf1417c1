# cython: language_level=3, c_api_binop_methods=False, boundscheck=False, wraparound=False
"""The per-record loops that call a job's Python functions."""

from os import unlink

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport uint64_t
from libcpp.memory cimport unique_ptr
from posix.time cimport clock_gettime, timespec

from mrfast._native.core cimport (
    Arena, Batch, ColumnSource, CompiledFunction, Emitter, Groups, Pair, Sink, Source, Value,
    from_python, is_native_key, to_python,
)

from mrfast._native import _core
from mrfast.errors import JobError, RecordError, format_short_repr

cdef extern from "bindings/unpickle_count.h" namespace "mrfast":
    uint64_t get_unpickle_count()

cdef extern from "<time.h>":
    enum: CLOCK_MONOTONIC_COARSE

# This interval is frequent enough for a progress bar, and rare enough to have no measurable cost.
cdef double HEARTBEAT_SECONDS = 0.1
# The output of a record that may still be skipped is buffered in memory up to these limits, and in
# a file beyond them.
cdef size_t MAX_BUFFERED_PAIRS = 4096
cdef size_t MAX_BUFFERED_BYTES = 512 << 10

cdef object heartbeat = None
cdef double next_heartbeat = 0


def set_heartbeat(callback):
    global heartbeat, next_heartbeat
    heartbeat = callback
    next_heartbeat = read_clock() + HEARTBEAT_SECONDS


cdef inline double read_clock() noexcept:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time)
    return time.tv_sec + time.tv_nsec * 1e-9


cpdef int report_progress() except -1:
    if heartbeat is not None and read_clock() >= next_heartbeat:
        set_heartbeat(heartbeat)
        heartbeat()
    return 0


@cython.final
cdef class Output:
    cdef unique_ptr[Emitter] emitter
    cdef object sink
    cdef bint check_keys
    cdef bint check_values
    # These fields are set from begin_record() until commit_record() or discard_record():
    cdef bytes spill_path
    cdef size_t first_buffered_index
    cdef object spill_file
    cdef bint is_writing  # stays set if the sink fails, so that the record is not skipped as bad

    def __init__(self, sink, *, check_keys=False, check_values=False):
        self.sink = sink
        self.emitter.reset(new Emitter((<Sink*>PyCapsule_GetPointer(sink.capsule, b"Sink"))[0]))
        self.check_keys = check_keys
        self.check_values = check_values

    @property
    def written_count(self):
        return self.emitter.get().written_count()

    def write(self, pairs):
        self.emit_pairs(pairs)
        self.emitter.get().flush()

    cdef inline int emit_pairs(self, pairs, uint64_t skip_count=0) except -1:
        if pairs is None:
            return 0
        try:
            items = iter(pairs)
        except TypeError:
            raise RecordError(
                f"returned {format_short_repr(pairs)}, but must yield (key, value) pairs"
            ) from None
        for pair in items:
            if type(pair) is not tuple or PyTuple_GET_SIZE(pair) != 2:
                pair = to_pair(pair, pairs)
            if skip_count > 0:
                skip_count -= 1
                continue
            self.emit(<object>PyTuple_GET_ITEM(pair, 0), <object>PyTuple_GET_ITEM(pair, 1))
        return 0

    cdef inline int emit(self, key, value) except -1:
        cdef Emitter* emitter = self.emitter.get()
        cdef Value key_copy = from_python(key, emitter.arena())
        cdef Value value_copy = from_python(value, emitter.arena())
        # The key is checked here so that the error names the record; the shuffle sees a pair only
        # later.
        if self.check_keys and not is_native_key(key_copy):
            require_orderable(key, "a key")
        if self.check_values and not is_native_key(value_copy):
            require_orderable(value, "a value under sort_values")
        emitter.emit(key_copy, value_copy)
        if emitter.is_full():
            if self.spill_path is None:
                emitter.flush()
            elif (
                emitter.pending_count() > MAX_BUFFERED_PAIRS
                or emitter.arena().used_bytes() > MAX_BUFFERED_BYTES
            ):
                self.spill_buffered_pairs()
            report_progress()
        return 0

    cdef void begin_record(self, bytes path) noexcept:
        """Buffer the following pairs, in the file `path` if necessary, instead of writing them."""
        self.spill_path = path
        self.first_buffered_index = self.emitter.get().pending_count()

    cdef int spill_buffered_pairs(self) except -1:
        self.is_writing = True
        if self.spill_file is None:
            self.spill_file = _core.PairSink(self.spill_path)
        capsule = self.spill_file.capsule
        self.emitter.get().redirect_pending(
            self.first_buffered_index, (<Sink*>PyCapsule_GetPointer(capsule, b"Sink"))[0]
        )
        self.emitter.get().flush()
        self.first_buffered_index = 0
        self.is_writing = False
        return 0

    cdef int commit_record(self) except -1:
        """Write the buffered pairs to the sink."""
        if self.spill_file is not None:
            self.spill_buffered_pairs()
            self.spill_file.close()
            MapLoop(None, self).run(_core.PairSource(self.spill_file.run))
        self.first_buffered_index = self.emitter.get().pending_count()
        return self.discard_record()

    cdef int discard_record(self) except -1:
        """Discard the buffered pairs."""
        self.emitter.get().truncate_pending(self.first_buffered_index)
        if self.spill_file is not None:
            self.spill_file = None
            unlink(self.spill_path)
        self.spill_path = None
        if self.emitter.get().is_full():
            self.emitter.get().flush()
        return 0


cdef tuple to_pair(item, result):
    if isinstance(item, (tuple, list)) and len(item) == 2:
        return tuple(item)
    if isinstance(result, (tuple, list, dict, str)):
        raise RecordError(
            f"returned {format_short_repr(result)}, but must yield (key, value) pairs or"
            " return a list of them"
        )
    raise RecordError(f"yielded {format_short_repr(item)}, but must yield (key, value) pairs")


cdef int require_orderable(item, str role) except -1:
    from mrfast._native.callbacks.opaque import require_orderable

    require_orderable(item, role)
    return 0


@cython.final
cdef class CompiledHandle:
    """A loop's reference to its compiled function; `function` is null if there is none."""

    cdef object compiled
    cdef object vm
    cdef Output output
    cdef CompiledFunction* function
    cdef uint64_t unpickle_count

    def __init__(self, compiled, Output output not None):
        self.compiled = compiled
        self.output = output

    cdef int start(self) except -1:
        self.vm = self.compiled and self.compiled.vm
        self.function = NULL
        self.unpickle_count = get_unpickle_count()
        if self.vm is not None:
            capsule = self.vm.capsule
            self.function = <CompiledFunction*>PyCapsule_GetPointer(capsule, b"CompiledFunction")
            self.function.begin_input(
                self.output.emitter.get()[0], self.output.check_keys, self.output.check_values
            )
        return 0

    cdef inline int check_after_fallback(self) except -1:
        if self.function == NULL:
            return 0
        if self.function.take_recompile_request() and self.compiled.recompile():
            self.start()
        elif self.unpickle_count != get_unpickle_count():
            # The methods of an unpickled object may have changed any global; start() makes the VM
            # check its guards again.
            self.start()
        return 0

    cdef inline uint64_t flushed_pair_count(self) noexcept:
        return 0 if self.function == NULL else self.function.flushed_pair_count()


@cython.final
cdef class MapLoop:
    cdef object mapper
    cdef CompiledHandle native
    cdef Output output
    cdef Batch batch
    cdef object on_bad_record
    cdef bytes spill_path
    cdef readonly size_t record_index
    cdef readonly uint64_t record_count

    def __init__(self, mapper, Output output not None, compiled=None):
        self.native = CompiledHandle(compiled, output)
        self.mapper = mapper
        self.output = output

    def skip_bad_records(self, on_bad_record, bytes spill_path):
        self.on_bad_record = on_bad_record
        self.spill_path = spill_path

    @property
    def has_record(self):
        return self.record_index < self.batch.size()

    @property
    def record(self):
        return to_python(self.batch.data()[self.record_index].value) if self.has_record else None

    def run(self, source):
        cdef Source* records = <Source*>PyCapsule_GetPointer(source.capsule, b"Source")
        cdef Emitter* emitter = self.output.emitter.get()
        cdef ColumnSource* columns
        cdef bint may_map_columns = True
        self.native.start()
        while True:
            self.record_index = 0
            self.batch = Batch()
            columns = NULL
            try:
                if may_map_columns and self.native.function != NULL:
                    columns = records.get_columns()
                if columns == NULL:
                    self.batch = records.next()
            except RecordError as error:
                if self.on_bad_record is None:
                    raise
                self.on_bad_record(error)
                self.record_count += 1
                report_progress()
                continue
            if columns != NULL:
                may_map_columns = self.native.function.map_columns(columns[0], self.record_count)
                report_progress()
                continue
            may_map_columns = True
            if self.batch.size() == 0:
                return
            if self.mapper is None:
                emitter.write(self.batch)
            else:
                self.map_batch()
                emitter.flush()
            self.record_count += self.batch.size()
            report_progress()

    cdef int map_batch(self) except -1:
        cdef size_t index = 0
        while index < self.batch.size():
            if self.native.function != NULL:
                self.record_index = index
                self.native.function.map_batch(self.batch, self.record_index)
                index = self.record_index
                if index == self.batch.size():
                    self.record_index -= 1
                    break
            self.map_record(index)
            self.native.check_after_fallback()
            index += 1
        return 0

    cdef inline int map_record(self, size_t index) except -1:
        self.record_index = index
        if self.on_bad_record is None:
            self.call_mapper()
        else:
            self.call_mapper_or_skip()
        return report_progress()

    cdef inline int call_mapper(self) except -1:
        cdef const Pair* pair = self.batch.data() + self.record_index
        return self.output.emit_pairs(self.mapper(to_python(pair.key), to_python(pair.value)))

    cdef int call_mapper_or_skip(self) except -1:
        self.output.begin_record(self.spill_path)
        try:
            self.call_mapper()
        except Exception as error:
            if self.output.is_writing or isinstance(error, (JobError, MemoryError)):
                raise
            self.on_bad_record(error)
            return self.output.discard_record()
        return self.output.commit_record()


@cython.final
cdef class ReduceLoop:
    cdef object reducer
    cdef CompiledHandle native
    cdef Output output
    cdef Groups* source
    cdef Arena scratch
    cdef uint64_t values_read
    cdef object read_error
    cdef readonly uint64_t group_count

    def __init__(self, reducer, Output output not None, compiled=None):
        self.native = CompiledHandle(compiled, output)
        self.reducer = reducer
        self.output = output

    @property
    def key(self):
        return () if self.source == NULL else (to_python(self.source.key()),)

    def run(self, groups):
        cdef Groups* source = <Groups*>PyCapsule_GetPointer(groups.capsule, b"Groups")
        self.native.start()
        while self.advance_group(source):
            self.source = source
            try:
                self.reduce_group()
            finally:
                # The read error is raised even if the reducer caught it, because the reducer did
                # not receive all values.
                if self.read_error is not None:
                    raise self.read_error
            self.source = NULL
            self.native.check_after_fallback()
            report_progress()
        self.output.emitter.get().flush()

    cdef bint advance_group(self, Groups* source) except -1:
        """Advance to the next group that CPython must reduce."""
        cdef CompiledFunction* function = self.native.function
        if function == NULL:
            if not source.next_group():
                return False
            self.group_count += 1
            return True
        try:
            return function.reduce_groups(source[0], self.group_count)
        except BaseException:
            self.source = source if function.is_in_group() else NULL
            raise

    cdef int reduce_group(self) except -1:
        cdef Values values = Values.__new__(Values)
        values.loop = self
        values.group = self.group_count
        key = to_python(self.source.key())
        if self.reducer is not None:
            pairs = self.reducer(key, values)
            return self.output.emit_pairs(pairs, self.native.flushed_pair_count())
        for value in values:
            self.output.emit(key, value)
        return 0


@cython.final
@cython.freelist(4)
cdef class Values:
    """The values of one key, as a reducer or combiner receives them."""

    cdef ReduceLoop loop
    cdef uint64_t group

    def __iter__(self):
        return self

    def __next__(self):
        cdef ReduceLoop loop = self.loop
        cdef Value value
        cdef bint has_value
        if loop is None or loop.group_count != self.group or loop.source == NULL:
            raise RuntimeError("values were read after their key's call ended; keep list(values)")
        loop.scratch.reset()
        if loop.read_error is not None:
            raise StopIteration
        try:
            has_value = loop.source.next_value(value, loop.scratch)
        except BaseException as error:
            loop.read_error = error
            raise
        if not has_value:
            raise StopIteration
        loop.values_read += 1
        if loop.values_read % 64 == 0:
            report_progress()
        return to_python(value)

    def __reduce__(self):
        raise TypeError("values can be read only once; yield list(values)")
