"""The bytes of an input: a file, a pipe or standard input, unpacked if it is gzip."""

import gzip
import hashlib
import io
import os
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, cast

from ucpof.errors import InputError
from ucpof.system.files import in_temporary_folder
from ucpof.tables.limits import check_unpacked

StrPath = str | os.PathLike[str]

CHUNK_BYTES = 2**18


class Source:
    """Can be read from its start any number of times, also in the middle of another reading."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix
        self._file = file
        self._packed = False
        self._packed = self.start(2) == b"\x1f\x8b"
        if self._packed:
            self._check_gzip()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        # A handle of its own, because the libraries that read it also close it.
        position = os.lseek(self._file.fileno(), 0, os.SEEK_CUR)
        try:
            with os.fdopen(os.dup(self._file.fileno()), "rb") as file:
                file.seek(0)
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self._packed else file
        finally:
            os.lseek(self._file.fileno(), position, os.SEEK_SET)

    def start(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def chunks(self) -> Generator[bytes, None, None]:
        with self.open() as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def sample(self) -> bytes:
        """From the first chunk that is more than ASCII, which most encodings have in common."""
        with closing(self.chunks()) as chunks:
            first = next((chunk for chunk in chunks if not chunk.isascii()), b"")
            return first + next(chunks, b"") or self.start(CHUNK_BYTES)

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()

    def _check_gzip(self) -> None:
        unpacked = 0
        try:
            with closing(self.chunks()) as chunks:
                for chunk in chunks:
                    unpacked += len(chunk)
                    check_unpacked(unpacked, self.size(), self.name)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name} is a damaged gzip file ({error}). Copy it again.") from None


@contextmanager
def open_source(path: StrPath) -> Iterator[Source]:
    """`-` is standard input. That and other pipes are copied to a temporary file, to be read twice."""
    piped = os.fspath(path) == "-"
    name = "standard input" if piped else Path(path).name
    with ExitStack() as stack:
        try:
            if not piped and Path(path).is_dir():
                raise InputError(f"{path} is a folder. Name one file in it.")
            file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
            if piped or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                with in_temporary_folder():
                    copy = stack.enter_context(tempfile.TemporaryFile())
                    with os.fdopen(os.dup(copy.fileno()), "wb") as writer:
                        shutil.copyfileobj(file, writer)
                file = copy
            source = Source(name, file)
        except OSError as error:
            raise InputError(f"Cannot read {name if piped else path}: {error.strerror or error}.") from None
        yield source
