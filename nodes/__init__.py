"""The nodes. Saved workflows depend on their ids, and on the order of widgets and outputs."""

from . import host
from .gallery.routes import ROUTES
from .loaders import Audience, Calibrate, Loader
from .prompts import FollowPrompt
from .samplers import BestOfNCustomSampler, BestOfNSampler
from .samples import SampleImages
from .selection import BestOfN, Rank, Score
from .taste import BlendTastes, LearnTaste, LoadTaste, RecordPick, SaveTaste

_NODES = (
    Score,
    Rank,
    BestOfN,
    BestOfNSampler,
    BestOfNCustomSampler,
    FollowPrompt,
    Loader,
    Calibrate,
    Audience,
    LearnTaste,
    RecordPick,
    SaveTaste,
    LoadTaste,
    BlendTastes,
    SampleImages,
)
NODE_CLASS_MAPPINGS = {f"DinoAesthetic{node.__name__}": node for node in _NODES}
NODE_DISPLAY_NAME_MAPPINGS = {name: node.TITLE for name, node in NODE_CLASS_MAPPINGS.items()}

host.serve(ROUTES)
