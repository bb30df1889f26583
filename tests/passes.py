"""Remembers what real weights made of each view, since the tests show them the same few pictures.

Only the backbone's arithmetic is spared. Decoding, resizing, the cache, the store and hooks all run.
A test of that arithmetic under other conditions must be marked `every_pass`.
"""

import uuid

import numpy as np
import torch
import xxhash


def remembering(forward, folder):
    def remembered(encoder, views, patches=False):
        tensors = [*encoder.parameters(), *encoder.buffers()]
        if patches or not all(each.is_cpu for each in (views, *tensors)):  # on a GPU, or unloaded
            return forward(encoder, views, patches)
        weights = _digest(*(tensor.flatten()[:64] for tensor in tensors))
        paths = [folder / f"{weights}-{_digest(view)}.npy" for view in views]
        if new := [place for place, path in enumerate(paths) if not path.exists()]:
            for place, features in zip(new, forward(encoder, views[new]), strict=True):
                _write(features, paths[place])
        return torch.from_numpy(np.stack([np.load(path) for path in paths]))

    return remembered


def _write(features, path):
    """Another worker never reads half of it."""
    draft = path.with_stem(uuid.uuid4().hex)
    np.save(draft, features.numpy())
    draft.replace(path)


def _digest(*tensors):
    digest = xxhash.xxh3_128()
    for tensor in tensors:
        digest.update(tensor.contiguous().view(torch.uint8).numpy())
    return digest.hexdigest()
