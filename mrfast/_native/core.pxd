# The C++ interfaces that the loops use.

from libc.stdint cimport uint64_t


cdef extern from "value/value.h" namespace "mrfast":
    cdef cppclass Value:
        pass

    cdef cppclass Pair:
        Value key
        Value value


cdef extern from "base/arena.h" namespace "mrfast":
    cdef cppclass Arena:
        void reset()
        size_t used_bytes()


cdef extern from "bindings/objects.h" namespace "mrfast":
    void set_python_error()
    object to_python(Value value) except +set_python_error
    Value from_python(object item, Arena& arena) except +set_python_error


cdef extern from "value/key_codec.h" namespace "mrfast":
    bint is_native_key(Value key)


cdef extern from "pipeline/columns.h" namespace "mrfast":
    cdef cppclass ColumnSource:
        pass


cdef extern from "pipeline/source.h" namespace "mrfast":
    cdef cppclass Batch "std::span<const mrfast::Pair>":
        Batch()
        const Pair* data()
        size_t size()

    cdef cppclass Source:
        Batch next() except +set_python_error
        ColumnSource* get_columns() except +set_python_error


cdef extern from "pipeline/sink.h" namespace "mrfast":
    cdef cppclass Sink:
        pass


cdef extern from "pipeline/emitter.h" namespace "mrfast":
    cdef cppclass Emitter:
        Emitter(Sink& sink) except +set_python_error
        Arena& arena()
        void emit(Value key, Value value) except +set_python_error
        void write(Batch pairs) except +set_python_error
        void flush() except +set_python_error
        void redirect_pending(size_t first, Sink& other) except +set_python_error
        size_t pending_count()
        void truncate_pending(size_t pending_count)
        bint is_full()
        uint64_t written_count()


cdef extern from "pipeline/groups.h" namespace "mrfast":
    cdef cppclass Groups:
        bint next_group() except +set_python_error
        Value key()
        bint next_value(Value& value, Arena& arena) except +set_python_error


cdef extern from "vm/compiled_function.h" namespace "mrfast::vm":
    cdef cppclass CompiledFunction:
        void begin_input(Emitter& emitter, bint check_keys, bint check_values)
        void map_batch(Batch batch, size_t& index) except +set_python_error
        bint map_columns(ColumnSource& source, uint64_t& count) except +set_python_error
        bint reduce_groups(Groups& groups, uint64_t& count) except +set_python_error
        bint is_in_group()
        uint64_t flushed_pair_count()
        bint take_recompile_request()
