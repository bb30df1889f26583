"""Nodes that test_comfyui.py adds to the real host: a tiny random checkpoint, and a probe."""

import hashlib

import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.supported_models
import comfy.taesd.taesd
import torch


class Text:
    def tokenize(self, text):
        return len(text)

    def encode_from_tokens_scheduled(self, length):
        return [[torch.randn(1, 4, 32, generator=torch.Generator().manual_seed(length)), {}]]


def randomise(module):
    for weight in module.parameters():
        if weight.ndim > 1:
            weight.data.normal_(0, weight[0].numel() ** -0.5)
        else:
            weight.data.fill_(0.1)
    return module


class TinyCheckpoint:
    RETURN_TYPES, FUNCTION = ("MODEL", "CLIP", "VAE"), "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        torch.manual_seed(0)
        config = comfy.supported_models.SD15(
            {
                "image_size": 32,
                "in_channels": 4,
                "out_channels": 4,
                "model_channels": 32,
                "channel_mult": [1, 1],
                "num_res_blocks": [1, 1],
                "transformer_depth": [0, 1],
                "transformer_depth_output": [0, 0, 1, 1],
                "transformer_depth_middle": 1,
                "context_dim": 32,
                "use_spatial_transformer": True,
                "legacy": False,
            }
        )
        config.set_inference_dtype(torch.float32, None)
        model = randomise(config.get_model({}))
        decoder = randomise(comfy.taesd.taesd.TAESD())
        decoder.taesd_decoder[-1].weight.mul_(0.05)
        decoder.taesd_decoder[-1].bias.fill_(0.5)
        cpu = torch.device("cpu")
        return (
            comfy.model_patcher.ModelPatcher(model, cpu, cpu),
            Text(),
            comfy.sd.VAE(sd=decoder.state_dict()),
        )


class Probe:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"value": ("*",)}}

    @classmethod
    def VALIDATE_INPUTS(cls, input_types):
        return True

    def run(self, value):
        if isinstance(value, torch.Tensor):
            value = [hashlib.sha1(row.numpy().tobytes()).hexdigest() for row in value]
        loaded = [type(each.model).__name__ for each in comfy.model_management.loaded_models()]
        return {"ui": {"values": [value], "loaded": loaded}}


NODE_CLASS_MAPPINGS = {"TinyCheckpoint": TinyCheckpoint, "Probe": Probe}
