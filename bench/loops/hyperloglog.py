"""The HyperLogLog registers of a text's words, with 32-bit MurmurHash3."""

MASK = 0xFFFFFFFF
PRECISION = 12


def rotate_left(value, bit_count):
    return ((value << bit_count) | (value >> (32 - bit_count))) & MASK


def scramble_block(block):
    block = (block * 0xCC9E2D51) & MASK
    return (rotate_left(block, 15) * 0x1B873593) & MASK


def compute_murmur3(data, seed=0):
    digest = seed
    tail_start = len(data) // 4 * 4
    for offset in range(0, tail_start, 4):
        digest ^= scramble_block(int.from_bytes(data[offset : offset + 4], "little"))
        digest = (rotate_left(digest, 13) * 5 + 0xE6546B64) & MASK
    if tail_start < len(data):
        digest ^= scramble_block(int.from_bytes(data[tail_start:], "little"))
    digest ^= len(data)
    digest ^= digest >> 16
    digest = (digest * 0x85EBCA6B) & MASK
    digest ^= digest >> 13
    digest = (digest * 0xC2B2AE35) & MASK
    return digest ^ (digest >> 16)


def mapper(_, line):
    for word in line.split():
        digest = compute_murmur3(word.encode())
        register = digest & ((1 << PRECISION) - 1)
        yield register, 32 - PRECISION - (digest >> PRECISION).bit_length() + 1


def reducer(register, ranks):
    yield register, max(ranks)


combiner = reducer
