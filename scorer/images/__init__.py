"""From whatever a caller passes to the pixels that a person would see."""
