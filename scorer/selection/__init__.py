"""From verdicts to the images that are kept. Every interface selects through this folder."""
