"""The base of the formats whose files can be split at any byte offset."""

import os

from mrfast.formats.base import Split
from mrfast.formats.files import InputFile
from mrfast.formats.input.spans import Span, SpanReader, make_append_watch


class SpanFormat(SpanReader):
    """Reads regular files by span, and pipes, compressed files and other encodings as streams."""

    def create_split(self, file: InputFile) -> Split:
        if self.needs_random_access and file.codec and file.compression is None:
            from mrfast.formats.input.codec_selection import detect_compression

            # In df.parquet.gzip, as pandas names it, the suffix is the codec of the pages.
            file = detect_compression(file)
        # To define the tasks, the coordinator must read the file, but only tasks can map a remote
        # file.
        is_stream = file.is_stream or file.codec or (self.defines_tasks and not file.is_local)
        if is_stream or (self.is_text and file.decoding):
            from mrfast.formats.input.streams import StreamSplit

            return StreamSplit(self, file)
        watch = make_append_watch(file)
        # Share one bytes object between `path` and `watch`.
        path = watch[0] or os.fsencode(file.path)
        return self.create_span_split(
            file, Span(path, 0, file.size, max_size=file.size, append_watch=watch)
        )
