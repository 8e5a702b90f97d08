"""One drive, a map of drives, or a drive that is steered to stay chaotic."""
