"""Memory-efficient lists of input files and splits.

As Python objects, the description of one input file takes about 1 KB in the coordinator, and as
much again in each forked task that touches its pages. A PackedList holds compressed pickles of
batches of items instead, at 10 to 30 bytes an item, and unpickles one batch at a time.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pickle import Pickler, Unpickler
from typing import Any, NamedTuple, TypeVar

from mrfast.formats.base import Chunking, InputFormat, Split

# A batch has enough items for their paths to compress well.
BATCH_ITEMS = 256
# The memory of one unpacked file or split, with its copy in a task.
UNPACKED_ITEM_BYTES = 1200

_Item = TypeVar("_Item")


class _PackedBatch(NamedTuple):
    data: bytes
    # Formats are stored by reference, since they may change until all files have been listed.
    formats: dict[int, InputFormat]


class _BatchPickler(Pickler):
    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._formats: dict[int, InputFormat] = {}
        super().__init__(self._buffer, -1)

    def persistent_id(self, item: Any) -> int | None:
        if InputFormat not in type(item).__mro__:  # isinstance() is slow for an ABC
            return None
        self._formats[id(item)] = item
        return id(item)

    def pack_items(self, items: list[Any]) -> _PackedBatch:
        import zlib

        self.dump(items)
        return _PackedBatch(zlib.compress(self._buffer.getvalue(), 1), self._formats)


class _BatchUnpickler(Unpickler):
    def __init__(self, batch: _PackedBatch) -> None:
        import zlib

        super().__init__(io.BytesIO(zlib.decompress(batch.data)))
        self._formats = batch.formats

    def persistent_load(self, key: int) -> InputFormat:
        return self._formats[key]


class PackedList(Sequence[_Item]):
    """An append-only list that is packed once it has over `max_unpacked` items.

    Reading a packed item returns a copy, so changes to the item are lost.
    """

    def __init__(self, max_unpacked: int = 0) -> None:
        self._max_tail_length = max(max_unpacked, BATCH_ITEMS - 1)
        self._batches: list[_PackedBatch | list[_Item]] = []  # each has BATCH_ITEMS items
        self._tail: list[_Item] = []

    def append(self, item: _Item) -> None:
        self._tail.append(item)
        if len(self._tail) > self._max_tail_length:
            self._max_tail_length = BATCH_ITEMS - 1
            while len(self._tail) >= BATCH_ITEMS:
                self._batches.append(self._pack_batch(self._tail[:BATCH_ITEMS]))
                del self._tail[:BATCH_ITEMS]

    def extend(self, items: Iterable[_Item]) -> None:
        for item in items:
            self.append(item)

    @property
    def is_packed(self) -> bool:
        return bool(self._batches)

    def estimate_memory(self) -> int:
        """Return the approximate size of the list in bytes."""
        return sum(
            len(batch) * UNPACKED_ITEM_BYTES if isinstance(batch, list) else len(batch.data)
            for batch in (*self._batches, self._tail)
        )

    def _pack_batch(self, batch: list[_Item]) -> _PackedBatch | list[_Item]:
        return _BatchPickler().pack_items(batch)

    def _unpack_batch(self, batch: _PackedBatch | list[_Item]) -> list[_Item]:
        if isinstance(batch, list):
            return batch
        items: list[_Item] = _BatchUnpickler(batch).load()
        return items

    def __len__(self) -> int:
        return len(self._batches) * BATCH_ITEMS + len(self._tail)

    def __iter__(self) -> Iterator[_Item]:
        return chain(chain.from_iterable(map(self._unpack_batch, self._batches)), self._tail)

    def __getitem__(self, index: Any) -> Any:
        """Return the item or slice at `index`, in O(`index`) time.

        A slice must have a positive step.
        """
        selected = range(len(self))[index]
        if isinstance(selected, int):
            return next(islice(self, selected, None))
        return list(islice(self, selected.start, selected.stop, selected.step))


class PackedSplits(PackedList[Split]):
    total_size = 0

    def append(self, item: Split) -> None:
        self.total_size += item.size
        super().append(item)

    def _pack_batch(self, batch: list[Split]) -> _PackedBatch | list[Split]:
        # A split that requires chunking holds the user's data or iterator, which must not be
        # copied.
        if any(split.chunking is Chunking.REQUIRED for split in batch):
            return batch
        return super()._pack_batch(batch)


def create_split_list(source_splits: Sequence[Split]) -> list[Split] | PackedSplits:
    """Return an empty list for a subset of `source_splits`, packed if `source_splits` is."""
    return (
        PackedSplits()
        if isinstance(source_splits, PackedSplits) and source_splits.is_packed
        else []
    )


def get_total_size(splits: Sequence[Split]) -> int:
    if isinstance(splits, PackedSplits):
        return splits.total_size
    return sum(split.size for split in splits)
