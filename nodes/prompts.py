"""The node that makes a scorer read."""

from ..scorer import Scorer
from .base import Node
from .inputs import OPTIONAL_SCORER, SCORER, Inputs, field, number


class FollowPrompt(Node):
    TITLE = "Follow Prompt"
    DESCRIPTION = "Adds how well each image follows a prompt to its score. The first run downloads 1.5 GB."
    OUTPUTS = {"scorer": (SCORER, "Scores for quality and for the prompt. Any other node takes it.")}

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        prompt = "The same text that the sampler gets. Weights, LoRA tags and BREAK are dropped."
        weight = "How much the prompt counts beside quality. At 0 it doesn't."
        required = {
            "prompt": field("STRING", prompt, default="", multiline=True),
            "weight": number(1.0, (0.0, 10.0), weight, step=0.05),
        }
        return {"required": required, "optional": OPTIONAL_SCORER}

    def run(self, prompt: str, weight: float = 1.0, scorer: Scorer | None = None) -> tuple[Scorer]:
        return (self.scorer(scorer).with_prompt(prompt, weight),)
