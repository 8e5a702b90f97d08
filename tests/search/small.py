"""A task that is small enough to be scored in a few milliseconds."""

SMALL = ("narma10", "--train", 400, "--test", 100, "--set", "nodes=20")
HERE = ("--jobs", 1)
