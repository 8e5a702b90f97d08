"""From a problem and a reservoir to a trained, scored run."""
