"""WebAssembly cannot map files. A mapping for reading is a copy here, and a shared one is refused.

That serves `np.load(mmap_mode="r")` and `pd.read_csv(memory_map=True)`.
"""

import contextlib
import errno
import io
import os
from typing import Any

ACCESS_DEFAULT, ACCESS_READ, ACCESS_WRITE, ACCESS_COPY = range(4)
PAGESIZE = ALLOCATIONGRANULARITY = 65536
error = OSError


class mmap(io.BytesIO):
    def __init__(
        self, fileno: int, length: int, *, access: int = ACCESS_DEFAULT, offset: int = 0
    ) -> None:
        self._read_only = access == ACCESS_READ
        if fileno == -1:
            super().__init__(bytes(length))
            return
        if access not in (ACCESS_READ, ACCESS_COPY):
            raise OSError(errno.ENOTSUP, "this sandbox cannot map a file for writing")
        available = os.fstat(fileno).st_size - offset
        if available <= 0:
            raise ValueError("cannot mmap an empty file")
        if length > available:
            raise ValueError("mmap length is greater than file size")
        super().__init__(os.pread(fileno, length or available, offset))

    def __buffer__(self, flags: int) -> memoryview:
        return self.getbuffer().toreadonly() if self._read_only else self.getbuffer()

    def __len__(self) -> int:
        return len(self.getbuffer())

    def __getitem__(self, index: int | slice) -> int | bytes:
        view = self.getbuffer()
        return bytes(view[index]) if isinstance(index, slice) else view[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        memoryview(self)[index] = value

    def write(self, data: Any, /) -> int:
        start, size = self.tell(), memoryview(data).nbytes
        self[start : start + size] = memoryview(data).cast("B")
        self.seek(start + size)
        return size

    def close(self) -> None:
        with contextlib.suppress(BufferError):  # arrays still look at the copy, and keep it
            super().close()
