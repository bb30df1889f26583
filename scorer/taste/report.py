"""Whether a taste has learned anything, in figures and in words."""

from dataclasses import dataclass

_FEWEST_TRIALS = 10  # with fewer, luck alone often reads 0% or 100%, so no figure is shown
# In standard errors of a coin. Random clicks seldom get this far: see benchmarks/clicks.py.
_SURE = 2.3
_GAIN = 0.02  # over the model alone; less would hardly show in the rounded figures


@dataclass(frozen=True)
class Report:
    """How often the taste, and the model alone, prefer what the person did, among images it didn't see."""

    picks: int
    comparisons: int = 0
    personal: float | None = None
    generic: float | None = None
    trials: int = 0  # separate choices behind those figures; comparisons that share a winner are one

    @property
    def is_clear(self) -> bool:
        """Whether the taste is right more often than luck would explain."""
        if self.personal is None or self.trials < _FEWEST_TRIALS:
            return False
        return bool(self.personal - 0.5 > _SURE * 0.5 / self.trials**0.5)

    @property
    def verdict(self) -> str:
        if not self.picks:
            return "It has nothing to learn from yet."
        if self.personal is None or self.generic is None:
            return "How well it guesses shows once you choose between more images."
        if self.trials < _FEWEST_TRIALS:
            return "Every pick counts at once, but these are too few to tell how well it guesses."
        if not self.is_clear:
            finding = "That is too few to tell from luck, which gets 50%."
        elif self.personal - self.generic >= _GAIN:
            finding = "It has learned something of your own."
        else:
            finding = "So far it adds little to the model."
        return (
            f"Between two images that it hasn't seen, it guesses your choice {self.personal:.0%} of the "
            f"time, and the model alone {self.generic:.0%}. {finding}"
        )

    def __str__(self) -> str:
        return f"{self.picks} pick{'s' * (self.picks != 1)}. {self.verdict}"
