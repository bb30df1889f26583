"""Nodes that test_comfyui.py adds to the real host: a tiny random checkpoint, and probes."""

import ast
import hashlib
import inspect
import sys
from contextlib import ExitStack
from unittest.mock import patch

import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.supported_models
import comfy.taesd.taesd
import execution
import torch

import nodes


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


class Tidying:
    """Reads what the host calls after each node with dynamic VRAM, and sees what the pack calls."""

    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        pack = nodes.NODE_CLASS_MAPPINGS["DinoAestheticScore"].__module__.rpartition(".")[0]
        switches, functions = after_each_node()
        with ExitStack() as stack:
            for switch in switches:  # which is off on a CPU
                stack.enter_context(patch(switch, True))
            watched = {name: stack.enter_context(patch(name, autospec=True)) for name in functions}
            sys.modules[f"{pack}.host"].run_core("EmptyLatentImage", "generate", width=64, height=64)
        called = [name for name, function in watched.items() if function.called]
        dynamic = "aimdo" in inspect.getsource(execution)
        return {"ui": {"dynamic": [dynamic], "host": functions, "pack": called}}


def after_each_node():
    """The dotted names in each `finally: if switch: function()` of the host's function that runs a node."""
    switches, functions = [], []
    for block in ast.walk(ast.parse(inspect.getsource(execution.execute))):
        for statement in getattr(block, "finalbody", []):
            if isinstance(statement, ast.If):
                switches.append(ast.unparse(statement.test))
                calls = (line.value for line in statement.body if isinstance(line, ast.Expr))
                functions += [ast.unparse(call.func) for call in calls]
    return switches, functions


NODE_CLASS_MAPPINGS = {"TinyCheckpoint": TinyCheckpoint, "Probe": Probe, "Tidying": Tidying}
