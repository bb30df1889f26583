"""Pictures and weights for the tests, and the reference recipe, written without the library."""

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw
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
