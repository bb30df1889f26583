"""The node that makes a scorer read."""

from ..scorer import Scorer
from .base import OPTIONAL_SCORER, SCORER, Inputs, Node


class FollowPrompt(Node):
    TITLE = "Follow Prompt"
    DESCRIPTION = "Adds how well each image follows a prompt to its score. The first run downloads 1.5 GB."
    OUTPUTS = {"scorer": (SCORER, "Scores for quality and for the prompt. Any other node takes it.")}

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        prompt = {
            "default": "",
            "multiline": True,
            "tooltip": "The same text that the sampler gets. Weights, LoRA tags and BREAK are dropped.",
        }
        weight = {
            "default": 1.0,
            "min": 0.0,
            "max": 10.0,
            "step": 0.05,
            "tooltip": "How much the prompt counts beside quality. At 0 it doesn't.",
        }
        return {
            "required": {"prompt": ("STRING", prompt), "weight": ("FLOAT", weight)},
            "optional": OPTIONAL_SCORER,
        }

    def run(self, prompt: str, weight: float = 1.0, scorer: Scorer | None = None) -> tuple[Scorer]:
        return (self.scorer(scorer).with_prompt(prompt, weight),)
