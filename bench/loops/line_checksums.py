"""Order-independent checksums of a log: the XOR of each shard's CRC-32 and Adler-32 values."""

SHARD_COUNT = 64
ADLER_MODULUS = 65521


def build_crc_table():
    table = []
    for crc in range(256):
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
        table.append(crc)
    return table


CRC_TABLE = build_crc_table()


def compute_crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


def compute_adler32(data):
    low, high = 1, 0
    for byte in data:
        low = (low + byte) % ADLER_MODULUS
        high = (high + low) % ADLER_MODULUS
    return (high << 16) | low


def mapper(_, line):
    data = line.encode()
    crc = compute_crc32(data)
    yield crc % SHARD_COUNT, (crc, compute_adler32(data))


def reducer(shard, checksums):
    total_crc = total_adler = 0
    for crc, adler in checksums:
        total_crc ^= crc
        total_adler ^= adler
    yield shard, f"{total_crc:08x} {total_adler:08x}"
