"""What is known of each kind of diffusers pipeline. Any other gets its arguments as they came."""

import re
from typing import Any

# The pipelines whose batches are tested against plain calls, and the pictures that each needs
# once for every row. ControlNets and Flux2 spread theirs over the batch themselves.
BATCHED: dict[str, tuple[str, ...]] = {
    "DDIMPipeline": (),
    "DDPMPipeline": (),
    "Flux2Pipeline": (),
    "FluxImg2ImgPipeline": ("image",),
    "FluxPipeline": (),
    "StableDiffusion3Img2ImgPipeline": ("image",),
    "StableDiffusion3Pipeline": (),
    "StableDiffusionControlNetPipeline": (),
    "StableDiffusionImg2ImgPipeline": ("image",),
    "StableDiffusionInpaintPipeline": ("image", "mask_image"),
    "StableDiffusionPipeline": (),
    "StableDiffusionXLControlNetPipeline": (),
    "StableDiffusionXLImg2ImgPipeline": ("image",),
    "StableDiffusionXLInpaintPipeline": ("image", "mask_image"),
    "StableDiffusionXLPipeline": (),
    "WanPipeline": (),
}
_PAIRED_TASKS = re.compile(
    "Img2Img|Inpaint|Fill|Kontext|Pix2Pix|Depth2Img|Upscale|SuperResolution|Control|Adapter"
    "|ImageToVideo|Image2Video|I2V|QwenImageEditPipeline"
)
_SIGNED = re.compile(r"IF\w*Pipeline|Kandinsky(V22|3)?(Inpaint|Controlnet)?(Combined)?Pipeline")


def kind_of(pipe: Any) -> str:
    """The diffusers class that answers a call, or "" if the user's own code does."""
    owner = next((each for each in type(pipe).__mro__ if "__call__" in vars(each)), type(pipe))
    return owner.__name__ if owner.__module__.startswith("diffusers.") else ""


def pairs_pictures_with_prompts(pipe: Any) -> bool:
    """Whether a list of pictures means one for each prompt, and not references for all of them."""
    kind = kind_of(pipe)
    return bool(_PAIRED_TASKS.search(kind)) and not kind.startswith("Flux2")


def has_several_controls(pipe: Any) -> bool:
    """Whether a list of control pictures means one for each ControlNet, adapter or mode."""
    return (
        hasattr(getattr(pipe, "controlnet", None), "nets")
        or hasattr(getattr(pipe, "adapter", None), "adapters")
        or "Union" in kind_of(pipe)
    )


def gives_signed_tensors(pipe: Any) -> bool:
    """Whether `output_type="pt"` runs from -1 to 1."""
    return bool(_SIGNED.fullmatch(kind_of(pipe)))
