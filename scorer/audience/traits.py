"""Codes raters' traits one-hot, and groups as the mean of their members."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..storage.text import number, plain

MAX_VALUES = 5000  # over all traits
RATER = "rater"  # the trait that is the rater's own id
_BINS = 5
_MOST_UNBINNED = 7


@dataclass(frozen=True)
class Raters:
    """The people behind a table of ratings. A missing value is empty."""

    ids: list[str]
    traits: dict[str, list[str]]
    of_rows: Tensor  # which of them gave each rating

    def having(self, name: str, value: str) -> Tensor:
        traits = Traits.of(self)
        trait = traits.find(name)
        place = trait.place(value)
        return torch.tensor([trait.lookup(cell) == place for cell in self.traits[trait.name]])


class Trait:
    def __init__(self, name: str, values: list[str], shares: list[float], edges: list[float]) -> None:
        """Takes the population's `shares` and, for a numeric trait, the `edges` between its values."""
        self.name, self.values, self.shares, self.edges = name, values, shares, edges
        self._places = {self._key(value): place for place, value in enumerate(values)}

    @classmethod
    def of(cls, name: str, cells: list[str]) -> "Trait":
        known = [cell for cell in cells if cell]
        if not known:
            raise InputError(f"No rater has a value for the trait {name!r}. Fill it in, or leave it out.")
        numbers = [value for value in map(number, known) if value is not None]
        edges: list[float] = []
        if name != RATER and len(numbers) == len(known) and len(set(numbers)) > _MOST_UNBINNED:
            cuts = np.quantile(numbers, np.arange(1, _BINS) / _BINS, method="higher")
            edges = sorted(set(cuts.tolist()) - {min(numbers)}) or [sorted(set(numbers))[1]]
            values = [f"under {edges[0]:g}"]
            values += [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
            values += [f"{edges[-1]:g} and over"]
        else:
            probe = cls(name, [], [], [])
            values = sorted({probe._key(cell): cell for cell in sorted(known, reverse=True)}.values())
        trait = cls(name, values, [], edges)
        places = [trait.place(cell) for cell in known]
        trait.shares = (np.bincount(places, minlength=len(values)) / len(known)).tolist()
        return trait

    def lookup(self, value: object) -> int | None:
        text = str(value).strip()
        amount = number(text)
        if self.edges and amount is not None:
            return bisect_right(self.edges, amount)
        return self._places.get(self._key(text))

    def place(self, value: object) -> int:
        place = self.lookup(value)
        if place is None:
            more = f" and {len(self.values) - 50} more" if len(self.values) > 50 else ""
            shown = ", ".join(self.values[:50]) + more
            raise InputError(
                f"Unknown {self.name} {value!r}. Use {'a number or ' * bool(self.edges)}one of: {shown}."
            )
        return place

    def mix(self, wanted: Any) -> Tensor:
        """The code of one value, a list of them, or a dict of their weights."""
        values = wanted if isinstance(wanted, (list, tuple, set)) else [wanted]
        weights = wanted.items() if isinstance(wanted, Mapping) else [(value, 1.0) for value in values]
        code = torch.zeros(len(self.values), dtype=torch.float64)
        for value, weight in weights:
            if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
                raise InputError(
                    f"The weight of {self.name} {value!r} must be a number, 0 or more, not {weight!r}."
                )
            code[self.place(value)] += float(weight)
        if not code.sum():
            raise InputError(
                f"No value of {self.name} has any weight. Give one some, or leave the trait out."
            )
        return (code / code.sum()).float()

    def _key(self, text: str) -> object:
        # Ids such as 01 and 1, or a-1 and a_1, may be different people.
        if self.name == RATER:
            return text.casefold()
        return plain(text) if number(text) is None else number(text)


class Traits:
    def __init__(self, described: list[dict[str, Any]]) -> None:
        self.described = described
        self.all = [Trait(**each) for each in described]
        self.sizes = [len(trait.values) for trait in self.all]

    @classmethod
    def of(cls, raters: Raters) -> "Traits":
        """The traits of those raters who gave at least one of the ratings."""
        present = raters.of_rows.unique().tolist()
        found = [Trait.of(name, [cells[rater] for rater in present]) for name, cells in raters.traits.items()]
        if sum(len(trait.values) for trait in found) > MAX_VALUES:
            raise InputError(
                f"The traits have more than {MAX_VALUES:,} values in all. Choose fewer with --traits."
            )
        return cls(
            [{"name": t.name, "values": t.values, "shares": t.shares, "edges": t.edges} for t in found]
        )

    def __iter__(self) -> Iterator[str]:
        return (trait.name for trait in self.all)

    def find(self, name: str) -> Trait:
        for trait in self.all:
            if plain(trait.name) == plain(name):
                return trait
        raise InputError(f"Unknown trait {name!r}. This model knows: {', '.join(self) or 'none'}.")

    def code(self, audience: Mapping[str, Any]) -> Tensor:
        """An audience's code, in which a trait that is left out has the population's distribution."""
        wanted = {self.find(name).name: value for name, value in audience.items() if value is not None}
        parts = [t.mix(wanted[t.name]) if t.name in wanted else torch.tensor(t.shares) for t in self.all]
        return torch.cat([torch.zeros(0), *parts])

    def codes(self, raters: Raters) -> Tensor:
        """A code for each rater, where a missing or unseen value has the population's distribution."""
        cells = {plain(name): column for name, column in raters.traits.items()}
        parts = [torch.zeros(len(raters.ids), 0)]
        for trait in self.all:
            column = cells.get(plain(trait.name), [""] * len(raters.ids))
            places = [trait.lookup(cell) if cell else None for cell in column]
            rows = torch.cat([torch.eye(len(trait.values)), torch.tensor([trait.shares])])
            parts.append(rows[[-1 if place is None else place for place in places]])
        return torch.cat(parts, dim=1)
