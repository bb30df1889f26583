"""Pictures and weights for the tests, and the reference recipe, written without the library."""

import struct

import numpy as np
import timm
import torch
from PIL import Image, ImageCms, ImageDraw
from safetensors.torch import load_file
from torch import nn


def drawing(seed, warmth=0.5, size=(96, 96)):
    random = np.random.default_rng(seed)
    colour = np.array([40 + 190 * warmth, 90, 230 - 190 * warmth])
    picture = Image.new("RGB", size, tuple((colour * 0.7).astype(int)))
    draw = ImageDraw.Draw(picture)
    for _ in range(6):
        x, y, radius = *(random.uniform(0, 1, 2) * size), random.uniform(6, 20)
        fill = tuple((colour * random.uniform(0.3, 1.1)).astype(int))
        (draw.ellipse if random.uniform() < 0.5 else draw.rectangle)(
            (x - radius, y - radius, x + radius, y + radius), fill
        )
    return picture


class ReferenceHead(nn.Module):
    def __init__(self, input_dim, hidden_dim=256, dropout=0.1):
        super().__init__()
        self.net = nn.Sequential(
            nn.LayerNorm(input_dim),
            nn.Linear(input_dim, hidden_dim),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(hidden_dim, 1),
        )


def published_head(width, scale=1.0):
    torch.manual_seed(1)
    state = ReferenceHead(width).state_dict()
    state["net.4.weight"] *= scale
    return {
        "input_dim": width,
        "hidden_dim": 256,
        "dropout": 0.1,
        "state_dict": state,
        "metrics": {},
        "history": [],
    }


@torch.no_grad()
def reference_scores(pictures, head_file, dinov3_file=None):
    """One image at a time, through Pillow and timm's own forward pass, in float32."""
    if dinov3_file:
        model = timm.create_model("vit_base_patch16_dinov3.lvd1689m", num_classes=0).eval()
        model.load_state_dict(load_file(dinov3_file))
        config, pooled = timm.data.resolve_model_data_config(model), model
    else:
        model = timm.create_model(
            "vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224
        ).eval()
        config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}

        def pooled(pixels):
            return model.forward_features(pixels)[:, 1:].mean(dim=1)

    transform = timm.data.create_transform(**config, is_training=False)
    saved = torch.load(head_file, weights_only=True)
    head = ReferenceHead(saved["input_dim"], saved["hidden_dim"], saved["dropout"]).eval()
    head.load_state_dict(saved["state_dict"])
    features = [pooled(transform(picture.convert("RGB"))[None]) for picture in pictures]
    return torch.cat([head.net(nn.functional.normalize(each, dim=-1))[0] for each in features])


def shapes(photos):
    """Square, wide, tall, odd-sized and tiny."""
    sizes = [
        (1024, 1024),
        (1344, 768),
        (640, 1536),
        (333, 777),
        (1023, 517),
        (17, 9),
        (256, 256),
        (225, 224),
        (5, 31),
        (2000, 300),
    ]
    return [
        photos[place % len(photos)].resize(size, Image.LANCZOS) for place, size in enumerate(sizes)
    ] + photos[:4]


def as_float(picture):
    return torch.from_numpy(np.array(picture)) / 255


def drawings(count, first=0):
    """A batch of distinct, sound pictures, as ComfyUI holds them."""
    return torch.stack([as_float(drawing(first + number, number / count)) for number in range(count)])


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


def wide_profile():
    """sRGB's profile with Adobe RGB's primaries."""
    data = bytearray(SRGB.tobytes())
    primaries = {
        b"rXYZ": (0.6097, 0.3111, 0.0195),
        b"gXYZ": (0.2053, 0.6257, 0.0609),
        b"bXYZ": (0.1492, 0.0632, 0.7446),
    }
    for tag, values in primaries.items():
        (offset,) = struct.unpack_from(">I", data, data.index(tag) + 4)
        struct.pack_into(">3i", data, offset + 8, *(round(value * 65536) for value in values))
    return bytes(data)


def cmyk_profile():
    """A press with dull inks: a table of Lab at the sixteen corners of CMYK."""
    corners = np.array(np.meshgrid(*[[0, 1]] * 4, indexing="ij")).reshape(4, -1).T
    inks = np.array([[-40, -35, -45], [-45, 70, 0], [-10, -5, 85], [-70, 0, 0]])
    lab = np.clip((corners @ inks + [100, 128, 128]) * [2.55, 1, 1], 0, 255).astype(np.uint8)
    identity = struct.pack(">9i", *(np.eye(3).flatten() * 65536).astype(int))
    table = (
        b"mft1"
        + bytes(4)
        + bytes([4, 3, 2, 0])
        + identity
        + bytes(range(256)) * 4
        + lab.tobytes()
        + bytes(range(256)) * 3
    )
    header = bytearray(SRGB.tobytes()[:128])
    header[:4], header[8:24] = struct.pack(">I", 144 + len(table)), b"\x02\x10\0\0prtrCMYKLab "
    return bytes(header) + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
