"""Files as the generators save them."""

import json

from material import drawing
from PIL import ExifTags, Image, PngImagePlugin


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def comfy_graph(prompt, seed=1, **changes):
    """The default workflow. `changes` add or replace nodes."""
    return {
        "load": node("CheckpointLoaderSimple", ckpt_name="my model.safetensors"),
        "good": node("CLIPTextEncode", clip=["load", 1], text=prompt),
        "bad": node("CLIPTextEncode", clip=["load", 1], text="blurry, watermark"),
        "empty": node("EmptyLatentImage", width=512, height=512, batch_size=1),
        "sample": sampler(["good", 0], seed),
        "decode": node("VAEDecode", samples=["sample", 0], vae=["load", 2]),
        "save": node("SaveImage", images=["decode", 0], filename_prefix="ComfyUI"),
        **changes,
    }


def sampler(positive, seed, latent=("empty", 0)):
    wires = {"model": ["load", 0], "positive": positive, "negative": ["bad", 0], "latent_image": list(latent)}
    return node("KSampler", seed=seed, steps=20, cfg=7, sampler_name="euler", scheduler="normal", **wires)


def a1111(prompt, seed=1, more=""):
    return f"{prompt}\nNegative prompt: blurry\nSteps: 20, Sampler: Euler a, CFG scale: 7, Seed: {seed}{more}"


def save(path, picture=None, texts=None, **options):
    """`texts` are a PNG's, by name. JPEG and WebP hold only "parameters", in EXIF."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if texts and path.suffix == ".png":
        options["pnginfo"] = PngImagePlugin.PngInfo()
        for name, text in texts.items():
            options["pnginfo"].add_text(name, text if isinstance(text, str) else json.dumps(text))
    elif texts:
        options["exif"] = Image.Exif()
        comment = b"UNICODE\0" + texts["parameters"].encode("utf-16-be")
        options["exif"][ExifTags.IFD.Exif] = {ExifTags.Base.UserComment: comment}
    (drawing(0) if picture is None else picture).save(path, **options)
    return path


def generation(path, number, prompt, seed=None):
    """The drawing of that number, saved by ComfyUI."""
    return save(path, drawing(number), {"prompt": comfy_graph(prompt, number if seed is None else seed)})


def edit_graph(instruction, picture="photo.png", seed=1):
    """A workflow for Qwen-Image-Edit."""
    encoder = node("TextEncodeQwenImageEdit", clip=["load", 1], prompt=instruction, image=["photo", 0])
    return comfy_graph("", seed, photo=node("LoadImage", image=picture), good=encoder)


def with_second_pass(graph, prompt="sharp", seed=999, denoise=0.4):
    """The default workflow, and then an upscale with a prompt and seed of its own."""
    again = sampler(["finish", 0], seed, latent=("larger", 0))
    again["inputs"]["denoise"] = denoise
    return graph | {
        "finish": node("CLIPTextEncode", clip=["load", 1], text=prompt),
        "larger": node("LatentUpscaleBy", samples=["sample", 0], scale_by=1.5),
        "again": again,
        "decode": node("VAEDecode", samples=["again", 0], vae=["load", 2]),
    }
