"""The hashing trick: counts of character trigrams in 1,024 buckets, by 32-bit FNV-1a."""

FNV_OFFSET_BASIS = 0x811C9DC5
FNV_PRIME = 0x01000193
BUCKET_COUNT = 1024


def compute_fnv1a(data):
    digest = FNV_OFFSET_BASIS
    for byte in data:
        digest ^= byte
        digest = (digest * FNV_PRIME) & 0xFFFFFFFF
    return digest


def mapper(_, line):
    for word in line.lower().split():
        padded = f"<{word}>".encode("utf-8")
        for start in range(len(padded) - 2):
            yield compute_fnv1a(padded[start : start + 3]) % BUCKET_COUNT, 1


def reducer(bucket, counts):
    yield bucket, sum(counts)


combiner = reducer
