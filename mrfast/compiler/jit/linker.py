"""Links a generated ELF object file into a position-independent image.

The image is the function followed by its read-only data, and runs at any page-aligned address. A
task can therefore map cached code without loading LLVM. The object has no undefined symbols,
because generated code calls only through its frame.
"""

import struct
from typing import NamedTuple

_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_SHT_RELA, _SHF_ALLOC, _SHF_EXECINSTR = 4, 2, 4
_PAGE_BITS = 12
_R_X86_64_PC32 = 2
_R_AARCH64_ADR_PREL_PG_HI21 = 275
# R_AARCH64_ADD_ABS_LO12_NC and R_AARCH64_LDST*_ABS_LO12_NC, with the log2 of their access size.
_AARCH64_PAGE_OFFSET_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def link_object_file(data: bytes) -> bytes:
    (table_offset,), (section_count,) = (
        struct.unpack_from("<Q", data, 0x28),
        struct.unpack_from("<H", data, 0x3C),
    )
    table = data[table_offset : table_offset + section_count * _SECTION_HEADER.size]
    sections = list(map(_Section._make, _SECTION_HEADER.iter_unpack(table)))
    contents = [data[section.offset : section.offset + section.size] for section in sections]

    image, addresses = bytearray(), {}
    for index in sorted(range(section_count), key=lambda i: not sections[i].flags & _SHF_EXECINSTR):
        if sections[index].flags & _SHF_ALLOC:
            image += bytes(-len(image) % max(sections[index].alignment, 1))
            addresses[index] = len(image)
            image += contents[index]

    for section, content in zip(sections, contents, strict=True):
        if section.type == _SHT_RELA and section.info in addresses:
            symbols = list(_SYMBOL.iter_unpack(contents[section.link]))
            for offset, relocation_type, symbol_index, addend in _RELOCATION.iter_unpack(content):
                *_, section_index, symbol_offset, _ = symbols[symbol_index]
                if section_index not in addresses:
                    raise ValueError(f"generated code uses the undefined symbol {symbol_index}")
                target = addresses[section_index] + symbol_offset + addend
                _apply_relocation(image, relocation_type, addresses[section.info] + offset, target)
    return bytes(image)


def _apply_relocation(image: bytearray, relocation_type: int, position: int, target: int) -> None:
    (word,) = struct.unpack_from("<I", image, position)
    if relocation_type == _R_X86_64_PC32:
        word = (target - position) & 0xFFFFFFFF
    elif relocation_type == _R_AARCH64_ADR_PREL_PG_HI21:
        pages = (target >> _PAGE_BITS) - (position >> _PAGE_BITS)
        word |= (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    elif relocation_type in _AARCH64_PAGE_OFFSET_SHIFTS:
        word |= (target & 0xFFF) >> _AARCH64_PAGE_OFFSET_SHIFTS[relocation_type] << 10
    else:
        raise ValueError(f"generated code has a relocation of unsupported type {relocation_type}")
    struct.pack_into("<I", image, position, word)
