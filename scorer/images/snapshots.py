"""Keeps an image as it was when an iterator yielded it, for results that hand it back later."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .inputs import ImageArray, Item, items_of


@dataclass(frozen=True)
class Kept:
    item: Item  # safe to read at any time
    lender: Any = None  # the caller's own object, if `item` holds a copy of it

    @classmethod
    def of(cls, item: Item) -> "Kept":
        original, source = item.original, item.source
        if not item.borrowed:
            return cls(item)
        if isinstance(source, Tensor):
            copy = original.detach().clone() if isinstance(original, Tensor) else original.copy()
            again = next(items_of(ImageArray(copy, item.layout, item.value_range)))
            return cls(again, original)
        try:
            copy = original.copy()
        except (OSError, ValueError):  # an unreadable one is reported when it is scored
            return cls(item)
        return cls(Item(copy, copy), original)

    def image(self) -> Any:
        """The caller's own object if it still shows the same, and otherwise the copy."""
        copy = self.item.original
        if self.lender is None:
            return copy
        if isinstance(copy, Image.Image):
            with suppress(Exception):  # it may have been closed
                if self.lender.size == copy.size and self.lender.tobytes() == copy.tobytes():
                    return self.lender
            return copy
        same = torch.equal if isinstance(copy, Tensor) else np.array_equal
        return self.lender if same(self.lender, copy) else copy
