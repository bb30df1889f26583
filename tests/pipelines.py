"""Real diffusers pipelines with tiny random weights, and the arguments to call each with."""

import diffusers as d
import torch
from material import drawing


def vae(channels=4, **options):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return d.AutoencoderKL(
        block_out_channels=[8, 8], latent_channels=channels, norm_num_groups=4, **blocks, **options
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


def build(name):
    torch.manual_seed(0)
    text = {"prompt_embeds": torch.randn(1, 4, 16), "num_inference_steps": 2, "guidance_scale": 1.0}
    pooled = {"pooled_prompt_embeds": torch.randn(1, 16)}
    size, source = {"height": 32, "width": 32}, {"image": drawing(0, size=(32, 32)), "strength": 1.0}
    first, second = ("text_encoder", "tokenizer"), ("text_encoder_2", "tokenizer_2")
    ancestral = d.EulerAncestralDiscreteScheduler(steps_offset=1)
    if name in ("sd", "img2img"):
        kind = d.StableDiffusionPipeline if name == "sd" else d.StableDiffusionImg2ImgPipeline
        unused = nothing(*first, "safety_checker", "feature_extractor")
        pipe = kind(vae=vae(), unet=unet(), scheduler=ancestral, requires_safety_checker=False, **unused)
        arguments = text | (size if name == "sd" else source)
    elif name == "sdxl":
        model = unet(
            addition_embed_type="text_time",
            addition_time_embed_dim=4,
            projection_class_embeddings_input_dim=40,
        )
        pipe = d.StableDiffusionXLPipeline(
            vae=vae(), unet=model, scheduler=ancestral, **nothing(*first, *second)
        )
        arguments = text | pooled | size
    elif name in ("sd3", "stochastic"):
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
        scheduler = d.FlowMatchEulerDiscreteScheduler(stochastic_sampling=name == "stochastic")
        unused = nothing(*first, *second, "text_encoder_3", "tokenizer_3")
        pipe = d.StableDiffusion3Pipeline(
            transformer=model, vae=vae(shift_factor=0.0), scheduler=scheduler, **unused
        )
        arguments = text | pooled | size
    elif name in ("flux", "flux-img2img"):
        model = d.FluxTransformer2DModel(
            in_channels=16,
            num_layers=1,
            num_single_layers=1,
            attention_head_dim=8,
            num_attention_heads=2,
            joint_attention_dim=16,
            pooled_projection_dim=16,
            axes_dims_rope=(2, 2, 4),
        )
        kind = d.FluxPipeline if name == "flux" else d.FluxImg2ImgPipeline
        pipe = kind(
            transformer=model,
            vae=vae(shift_factor=0.0),
            scheduler=d.FlowMatchEulerDiscreteScheduler(),
            **nothing(*first, *second),
        )
        arguments = text | pooled | size | (source if name != "flux" else {})
    else:
        model = d.WanTransformer3DModel(
            num_attention_heads=2,
            attention_head_dim=12,
            text_dim=16,
            freq_dim=16,
            ffn_dim=16,
            num_layers=1,
            rope_max_seq_len=32,
        )
        decoder = d.AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1)
        pipe = d.WanPipeline(
            transformer=model, vae=decoder, scheduler=d.FlowMatchEulerDiscreteScheduler(), **nothing(*first)
        )
        arguments = text | size | {"num_frames": 5}
    pipe.set_progress_bar_config(disable=True)
    return pipe, arguments


if __name__ == "__main__":  # under `accelerate launch`
    import atexit
    import json
    import os
    import sys
    from pathlib import Path

    from dino_aesthetic import best_of_n

    pipe, arguments = build("sd")
    # Registered first, so that it runs last: the process group must be gone by then.
    atexit.register(lambda: torch.distributed.is_initialized() and os._exit(3))
    made = []
    ranking = best_of_n(
        pipe, n=7, keep=2, diversity=0.3, callback=lambda each: made.append(each.seed), **arguments
    )
    stopped = best_of_n(pipe, n=7, min_score=float(sys.argv[2]), **arguments)
    result = {
        "made": made,
        "seeds": ranking.seeds,
        "sizes": [image.size for image in ranking.images],
        "stopped": [stopped.seeds, stopped.tried],
    }
    Path(sys.argv[1], f"{os.environ['RANK']}.json").write_text(json.dumps(result))
