"""What a person can say of two images. The names are stored."""

BOTH = {"both_good": 1.0, "both_bad": -1.0}  # with the value of the like that each image gets
# The left image's share of the win.
OUTCOMES: dict[str, float | None] = {"left": 1.0, "right": 0.0, **dict.fromkeys(BOTH, 0.5), "skip": None}
