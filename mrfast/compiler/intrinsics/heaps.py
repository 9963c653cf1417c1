"""Python replacements for the functions of heapq, which the compiler inlines.

They must order the list exactly as heapq does, since a job can read it. An exception in a
replacement causes a fallback.
"""

from typing import Any

from mrfast.compiler.lowering.inlining import register_replacement


def _get_heap_size(heap: list[Any]) -> int:
    if not isinstance(heap, list):
        raise TypeError
    return len(heap)


def _sift_up(heap: list[Any], item: Any, index: int, root: int) -> None:
    while index > root and item < heap[(index - 1) // 2]:
        heap[index] = heap[(index - 1) // 2]
        index = (index - 1) // 2
    heap[index] = item


def _sift_down(heap: list[Any], item: Any, root: int) -> None:
    """Move the smaller child up at each level from `root` to a leaf, then sift `item` up."""
    index = root
    while (child := 2 * index + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[index] = heap[child]
        index = child
    _sift_up(heap, item, index, root)


@register_replacement("heapq.heappush", "heap, item, /")
def heappush(heap: list[Any], item: Any) -> None:
    index = _get_heap_size(heap)
    heap.append(item)
    _sift_up(heap, item, index, 0)


@register_replacement("heapq.heapreplace", "heap, item, /")
def heapreplace(heap: list[Any], item: Any) -> Any:
    _get_heap_size(heap)
    smallest = heap[0]
    _sift_down(heap, item, 0)
    return smallest


@register_replacement("heapq.heappop", "heap, /")
def heappop(heap: list[Any]) -> Any:
    size = _get_heap_size(heap)
    last = heap.pop()
    return heapreplace(heap, last) if size > 1 else last


@register_replacement("heapq.heappushpop", "heap, item, /")
def heappushpop(heap: list[Any], item: Any) -> Any:
    return heapreplace(heap, item) if _get_heap_size(heap) and heap[0] < item else item


@register_replacement("heapq.heapify", "heap, /")
def heapify(heap: list[Any]) -> None:
    for root in range(_get_heap_size(heap) // 2 - 1, -1, -1):
        _sift_down(heap, heap[root], root)
