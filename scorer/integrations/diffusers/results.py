"""A ranking of what a pipeline made, which may be more than pictures."""

from dataclasses import dataclass
from typing import Any

from ...selection.ranking import Entry, Ranking


@dataclass(frozen=True)
class PipelineEntry(Entry):
    audio: Any = None


class PipelineRanking(Ranking):
    @property
    def audio(self) -> list[Any] | None:
        """Each clip's sound, in the ranking's order, if the pipeline made any."""
        tracks = [entry.audio for entry in self.entries if isinstance(entry, PipelineEntry)]
        return tracks if any(track is not None for track in tracks) else None
