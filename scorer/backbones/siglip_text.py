"""SigLIP 2's text tower. Its table of 256,000 tokens stays on disk, and only a text's rows are read."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import CorruptFileError, ModelError
from ..storage.files import version_stamp
from .backbone import Network, Runtime, halving
from .devices import choose_dtype
from .hub import HubFile, open_file
from .settings import plain_torch
from .siglip import ARCHITECTURE, REVISION, SIGLIP2_BASE, timm_names
from .transformer import empty_model, fill, run_blocks, through
from .weights import read_state

TOKENIZER = HubFile(
    SIGLIP2_BASE.name, "tokenizer.json", "siglip2-base-patch16-224.tokenizer.json", 34, REVISION
)
# It was trained on exactly this many, padded and with no mask. Any other way fails, in silence.
_TOKENS = 64
ROOM = _TOKENS - 1  # for a text, beside the mark of its end
_PAD, _END = 0, 1
_TABLE = "text_model.embeddings.token_embedding.weight"
_CHUNK = 16
_REMEMBERED = 4096  # texts, at 3 kB each


class TextEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        model = empty_model(ARCHITECTURE)
        self.blocks, self.norm = model.blocks, model.norm
        self.pos_embed = nn.Parameter(torch.empty(_TOKENS, width, device="meta"))
        self.head = nn.Linear(width, width, device="meta")

    def forward(self, rows: Tensor) -> Tensor:
        *_, tokens = (
            last[:, -1]
            for last in run_blocks(self, rows.to(self.pos_embed.dtype) + self.pos_embed, gelu="tanh")
        )
        return F.normalize(through(self.head, tokens.contiguous()).float(), dim=1)


class TextTower(Network):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._tokenizer = open_file(TOKENIZER, runtime.folders, _read_tokenizer, [SIGLIP2_BASE.weights])
        self._path = Path()
        self._stamp: object = None
        self._known: OrderedDict[tuple[int, ...], Tensor] = OrderedDict()

    def _build(self) -> nn.Module:
        weights = SIGLIP2_BASE.weights
        self._path, state = open_file(
            weights, self.runtime.folders, lambda path: (path, read_state(path, _in_the_tower)), [TOKENIZER]
        )
        self._stamp = version_stamp(self._path)
        encoder = TextEncoder(SIGLIP2_BASE.layout.width)
        fill(encoder, timm_names(state), self._path, weights)
        return encoder.to(choose_dtype(self.precision, self.device)).eval().requires_grad_(False)

    def tokens(self, text: str) -> tuple[int, ...]:
        """A text's tokens, in lower case, as the tower was trained."""
        return tuple(self._tokenizer.encode(text.lower(), add_special_tokens=False).ids)

    def vectors(self, texts: Sequence[tuple[int, ...]]) -> Tensor:
        """Unit vectors on the CPU, for texts of up to ROOM tokens. Each is encoded once."""
        with self._lock, plain_torch(), torch.inference_mode():
            new = [text for text in dict.fromkeys(texts) if text not in self._known]
            if new:
                with self.placed():
                    self._known.update(zip(new, torch.cat(halving(self._encode, new, _CHUNK)), strict=True))
            for text in texts:
                self._known.move_to_end(text)
            found = torch.stack([self._known[text] for text in texts])
            while len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
            return found

    def _encode(self, texts: list[tuple[int, ...]]) -> Tensor:
        encoder = self.encoder
        if version_stamp(self._path) != self._stamp:
            raise ModelError(f"{self._path} has changed since it was loaded. Load the model again.")
        padded = [[*text, _END, *[_PAD] * (ROOM - len(text))] for text in texts]
        with safe_open(self._path, framework="pt") as file:
            table = file.get_slice(_TABLE)
            rows = {token: table[token : token + 1].clone() for text in padded for token in set(text)}
        stacked = torch.stack([torch.cat([rows[token] for token in text]) for text in padded])
        vectors: Tensor = encoder(stacked.to(self.device))
        return vectors.cpu()


def _in_the_tower(name: str) -> bool:
    return name.startswith("text_model.") and name != _TABLE


def _read_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # it raises no narrower type
        raise CorruptFileError(f"{path} is damaged ({error}). Delete it and download it again.") from error
    tokenizer.no_padding()
    return tokenizer
