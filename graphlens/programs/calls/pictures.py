"""Two inputs that are images, side by side."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from html import escape

import numpy as np

from ...graph.text import element_text, printable, type_text
from ...values.statistics import is_real

_SMALLEST, _SHOWN = 8, 224


def side_by_side(name: str, a: np.ndarray, b: np.ndarray) -> str:
    """HTML that shows the first image of each batch as RGB, each on its own scale. Empty unless both are images."""
    images = _image(a), _image(b)
    figures = []
    for side, array, image in zip("ab", (a, b), images, strict=True):
        if image is None:
            return ""
        low, high = image.min(), image.max()
        step = math.ceil(max(image.shape) / _SHOWN)
        pixels = np.round((image[::step, ::step] - low) / ((high - low) or 1) * 255).astype(np.uint8)
        title = escape(printable(f"{side}: {name}"))
        facts = f"{type_text(array.dtype.name, array.shape)}<br>{element_text(low, 3)} to {element_text(high, 3)}"
        figures.append(
            f'<figure style="margin: 0"><img alt="{title}" src="data:image/png;base64,{_png(pixels)}" style="width: '
            f'{_SHOWN}px; height: {_SHOWN}px; object-fit: contain; image-rendering: pixelated; margin: 0">'
            f"<figcaption><b>{title}</b><br>{facts}</figcaption></figure>"
        )
    return f'<div style="display: flex; flex-wrap: wrap; gap: 16px; margin: 8px 0">{"".join(figures)}</div>'


def _image(array: np.ndarray) -> np.ndarray | None:
    """As height, width and three channels."""
    if not (is_real(array) and array.size and array.ndim in (3, 4)):
        return None
    first = array[0] if array.ndim == 4 else array
    for image in (first, np.moveaxis(first, 0, -1)):
        # With three axes and one channel it is more likely a batch of sequences.
        if image.shape[2] in ((1, 3, 4) if array.ndim == 4 else (3, 4)) and min(image.shape[:2]) >= _SMALLEST:
            colours = np.broadcast_to(image[..., :3], (*image.shape[:2], 3)).astype(np.float64)
            return np.nan_to_num(colours, posinf=0, neginf=0)
    return None


def _png(pixels: np.ndarray) -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8 bits, RGB.
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)  # Each starts with its filter, which is none.
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()
