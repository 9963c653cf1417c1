"""Rewrites the schema in a Parquet footer, so that pyarrow returns columns in their physical types.

The field IDs are those of
https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift.
"""

from collections.abc import Collection

from mrfast.formats.table.thrift import ThriftReader, encode_field_header, encode_int_field

_SCHEMA_FIELD = 2  # of FileMetaData
# The fields of a SchemaElement.
_TYPE, _TYPE_LENGTH, _CHILD_COUNT = 1, 2, 5
_ANNOTATION_FIELDS = (6, 7, 8, 10)  # converted_type, scale, precision and logicalType
_INT96, _FIXED_LEN_BYTE_ARRAY = 3, 7
_INT96_BYTES = 12


def redeclare_columns(footer: bytes, unannotated_leaves: Collection[int]) -> bytes:
    """Return `footer` with each INT96 column declared as FIXED_LEN_BYTE_ARRAY(12).

    The columns at the indexes `unannotated_leaves` also lose their logical type.
    """
    reader = ThriftReader(footer)
    for field_id, type_code in reader.iter_fields():
        if field_id == _SCHEMA_FIELD:
            break
        reader.read_value(type_code)
    element_count, _ = reader.read_list_header()
    parts, leaf = [footer[: reader.offset]], 0
    for index in range(element_count):
        values, fields = {}, {}
        for field_id, type_code in reader.iter_fields():
            start = reader.offset
            values[field_id] = reader.read_value(type_code)
            fields[field_id] = (
                encode_field_header(field_id, type_code) + footer[start : reader.offset]
            )
        if index > 0 and _TYPE in values and not values.get(_CHILD_COUNT):
            if values[_TYPE] == _INT96:
                fields[_TYPE] = encode_int_field(_TYPE, _FIXED_LEN_BYTE_ARRAY)
                fields[_TYPE_LENGTH] = encode_int_field(_TYPE_LENGTH, _INT96_BYTES)
            for field_id in _ANNOTATION_FIELDS if leaf in unannotated_leaves else ():
                fields.pop(field_id, None)
            leaf += 1
        parts += (*fields.values(), b"\0")  # a struct ends with a zero byte
    return b"".join([*parts, footer[reader.offset :]])
