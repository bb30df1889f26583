"""Real diffusers pipelines with tiny random weights, and the arguments to call each with."""

import diffusers as d
import torch
from material import drawing
from PIL import Image
from torch.nn import functional as F


def smooth(pictures):
    """Soft patches of colour in -1..1. Random weights alone give pixel noise, which counts as failed."""
    if pictures.ndim == 5:
        return torch.stack([smooth(frame) for frame in pictures.unbind(2)], dim=2)
    patches = F.instance_norm(F.adaptive_avg_pool2d(pictures, 4))
    return F.interpolate(patches, pictures.shape[2:], mode="bicubic").mul(0.7).tanh()


def smoothed(model):
    last = model.decoder if hasattr(model, "decoder") else model.conv_out
    last.register_forward_hook(lambda _module, _inputs, output: smooth(output))
    return model


def vae(kind=d.AutoencoderKL, **options):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return smoothed(
        kind(block_out_channels=[8, 8], latent_channels=4, norm_num_groups=4, **blocks, **options)
    )


def unet(**options):
    return d.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=16,
        attention_head_dim=2,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        **options,
    )


def nothing(*names):
    return dict.fromkeys(names)


FIRST, SECOND = ("text_encoder", "tokenizer"), ("text_encoder_2", "tokenizer_2")
SIZE = {"height": 32, "width": 32}


def picture(seed):
    return drawing(seed, seed % 3 / 2, size=(64, 64))


def text(pooled=False):
    arguments = {"prompt_embeds": torch.randn(1, 4, 16), "num_inference_steps": 2, "guidance_scale": 1.0}
    return arguments | ({"pooled_prompt_embeds": torch.randn(1, 16)} if pooled else {})


def inputs(task):
    """The pictures and size for a task."""
    source = {"image": picture(0).resize((32, 32)), "strength": 0.5}
    mask = Image.linear_gradient("L").resize((32, 32))
    tasks = {
        "": SIZE,
        "img2img": source,
        "inpaint": source | SIZE | {"mask_image": mask},
        "controlnet": SIZE | {"image": picture(0)},
        "controlnets": SIZE | {"image": [picture(0), picture(1)]},
    }
    return tasks[task]


def controls(model, task):
    if not task.startswith("controlnet"):
        return {}
    nets = [d.ControlNetModel.from_unet(model, conditioning_embedding_out_channels=(4, 4)) for _ in range(2)]
    for net in nets:
        for weight in net.parameters():
            if not weight.any():  # a new ControlNet has no effect
                torch.nn.init.normal_(weight, std=0.3)
    return {"controlnet": nets if task == "controlnets" else nets[0]}


def unet_pipeline(family, task, model, **parts):
    suffix = {"": "", "img2img": "Img2Img", "inpaint": "Inpaint"}.get(task, "ControlNet")
    scheduler = d.EulerAncestralDiscreteScheduler(steps_offset=1)
    kind = getattr(d, f"{family}{suffix}Pipeline")
    return kind(vae=vae(), unet=model, scheduler=scheduler, **controls(model, task), **parts)


def sd(task):
    unused = nothing(*FIRST, "safety_checker", "feature_extractor")
    pipe = unet_pipeline("StableDiffusion", task, unet(), requires_safety_checker=False, **unused)
    return pipe, text() | inputs(task)


def sdxl(task):
    model = unet(
        addition_embed_type="text_time", addition_time_embed_dim=4, projection_class_embeddings_input_dim=40
    )
    pipe = unet_pipeline("StableDiffusionXL", task, model, **nothing(*FIRST, *SECOND))
    return pipe, text(pooled=True) | inputs(task)


def sd3(task, stochastic=False):
    model = d.SD3Transformer2DModel(
        sample_size=16,
        patch_size=2,
        in_channels=4,
        out_channels=4,
        num_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=16,
        caption_projection_dim=16,
        pooled_projection_dim=16,
    )
    scheduler = d.FlowMatchEulerDiscreteScheduler(stochastic_sampling=stochastic)
    kind = d.StableDiffusion3Img2ImgPipeline if task else d.StableDiffusion3Pipeline
    unused = nothing(*FIRST, *SECOND, "text_encoder_3", "tokenizer_3")
    pipe = kind(transformer=model, vae=vae(shift_factor=0.0), scheduler=scheduler, **unused)
    return pipe, text(pooled=True) | SIZE | inputs(task)


def stochastic(task):
    return sd3(task, stochastic=True)


def flux_transformer(kind, **options):
    return kind(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=16,
        **options,
    )


def flux(task):
    model = flux_transformer(d.FluxTransformer2DModel, pooled_projection_dim=16, axes_dims_rope=(2, 2, 4))
    kind = d.FluxImg2ImgPipeline if task else d.FluxPipeline
    scheduler = d.FlowMatchEulerDiscreteScheduler()
    pipe = kind(transformer=model, vae=vae(shift_factor=0.0), scheduler=scheduler, **nothing(*FIRST, *SECOND))
    return pipe, text(pooled=True) | SIZE | inputs(task)


def flux2(task):
    pipe = d.Flux2Pipeline(
        transformer=flux_transformer(d.Flux2Transformer2DModel, axes_dims_rope=(2, 2, 2, 2)),
        vae=vae(d.AutoencoderKLFlux2),
        scheduler=d.FlowMatchEulerDiscreteScheduler(),
        **nothing(*FIRST),
    )
    # Fresh attention is too faint for a reference to show in the image.
    for name, weight in pipe.transformer.named_parameters():
        if "to_out" in name:
            weight.data *= 20
    references = {"reference": picture(0), "references": [picture(0), picture(1)]}
    return pipe, text() | SIZE | {"image": references[task]}


def wan(task):
    model = d.WanTransformer3DModel(
        in_channels=36 if task else 16,
        num_attention_heads=2,
        attention_head_dim=12,
        text_dim=16,
        freq_dim=16,
        ffn_dim=16,
        num_layers=1,
        rope_max_seq_len=32,
    )
    decoder = smoothed(d.AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1))
    kind = d.WanImageToVideoPipeline if task else d.WanPipeline
    pipe = kind(
        transformer=model, vae=decoder, scheduler=d.FlowMatchEulerDiscreteScheduler(), **nothing(*FIRST)
    )
    return pipe, text() | SIZE | {"num_frames": 5} | ({"image": picture(0)} if task else {})


def kandinsky(task):
    """Kandinsky 2.2's decoder, alone or combined with a prior that has no weights."""
    model = unet(
        out_channels=8, addition_embed_type="image", encoder_hid_dim=16, encoder_hid_dim_type="image_proj"
    )
    parts = {"unet": model, "scheduler": d.DDPMScheduler(), "movq": vae(d.VQModel)}
    embeds = {"image_embeds": torch.randn(1, 16), "negative_image_embeds": torch.randn(1, 16)}
    steps = {"num_inference_steps": 2, "height": 64, "width": 64}
    if not task:
        return d.KandinskyV22Pipeline(**parts), embeds | steps

    class Prior(d.KandinskyV22PriorPipeline):
        def __call__(self, **arguments):
            list(self.progress_bar(range(2)))
            return tuple(embeds.values())

    prior = ("prior", "image_encoder", "text_encoder", "tokenizer", "scheduler", "image_processor")
    pipe = d.KandinskyV22CombinedPipeline(**parts, **nothing(*(f"prior_{name}" for name in prior)))
    pipe.prior_pipe = Prior(**nothing(*prior))
    return pipe, steps | {"prompt": "a fox"}


def deepfloyd(task):
    pipe = d.IFPipeline(
        unet=smoothed(unet(in_channels=3, out_channels=6)),
        scheduler=d.DDPMScheduler(prediction_type="sample"),
        requires_safety_checker=False,
        **nothing(*FIRST, "safety_checker", "feature_extractor", "watermarker"),
    )
    return pipe, text() | SIZE | {"guidance_scale": 2.0, "negative_prompt_embeds": torch.randn(1, 4, 16)}


def unconditional(task):
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    model = d.UNet2DModel(sample_size=32, block_out_channels=(8, 8), norm_num_groups=4, **blocks)
    kind = d.DDIMPipeline if task == "ddim" else d.DDPMPipeline
    return kind(smoothed(model), d.DDPMScheduler(prediction_type="sample")), {"num_inference_steps": 2}


def modular(task):
    plain, arguments = sd3(task)
    blocks = d.StableDiffusion3AutoBlocks().get_workflow("text2image")
    blocks.sub_blocks.pop("text_encoder")
    pipe = blocks.init_pipeline()
    pipe.update_components(transformer=plain.transformer, vae=plain.vae, scheduler=plain.scheduler)
    pipe.update_components(guider=d.ClassifierFreeGuidance(guidance_scale=arguments.pop("guidance_scale")))
    return pipe, arguments


FAMILIES = (sd, sdxl, sd3, stochastic, flux, flux2, wan, kandinsky, deepfloyd, unconditional, modular)


def build(name):
    """`name` is a family, and perhaps a task, as in "sd-inpaint"."""
    torch.manual_seed(0)
    family, _, task = name.partition("-")
    pipe, arguments = {each.__name__: each for each in FAMILIES}[family](task)
    pipe.set_progress_bar_config(disable=True)
    return pipe, arguments


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def assert_real(ranking):
    """No image failed, and the order is no tie."""
    assert not any(ranking.problems)
    assert len(set(ranking.scores.tolist())) == len(ranking) > 1


if __name__ == "__main__":  # under `accelerate launch`
    import atexit
    import json
    import os
    import sys
    from pathlib import Path

    from dino_aesthetic import InputError, best_of_n

    rank = int(os.environ["RANK"])
    pipe, arguments = build("sd")
    # Registered first, so that it runs last: the process group must be gone by then.
    atexit.register(lambda: torch.distributed.is_initialized() and os._exit(3))

    def search(**options):
        made = []
        ranking = best_of_n(pipe, callback=lambda each: made.append(each.seed), **arguments | options)
        return ranking, made

    def refused(other, **options):
        try:
            best_of_n(other, n=2, distributed=True, **options)
        except InputError as error:
            return "different arguments" in str(error)
        return False

    own_embeds = arguments["prompt_embeds"] + rank
    result = {"default": search(n=2, prompt_embeds=own_embeds)[1]}
    if rank == 0:
        result["default"] += search(n=1, seed=9)[1]
    ranking, made = search(n=7, keep=2, diversity=0.3, distributed=True)
    stopped = search(n=7, min_score=float(sys.argv[2]), distributed=True)[0]
    img2img, source = build("sd-img2img")
    result |= {
        "made": made,
        "seeds": ranking.seeds,
        "sizes": [image.size for image in ranking.images],
        "stopped": [stopped.seeds, stopped.tried],
        "fresh": search(n=2, keep=2, seed=None, distributed=True)[0].seeds,
        "refused": [
            refused(pipe, **arguments | {"prompt_embeds": own_embeds}),
            refused(img2img, **source | {"image": picture(rank)}),
            refused(img2img, **source | {"image": picture(0)}),
        ],
    }
    Path(sys.argv[1], f"{rank}.json").write_text(json.dumps(result))
