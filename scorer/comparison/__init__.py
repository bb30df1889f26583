"""Whether one folder of generations is better than another."""
