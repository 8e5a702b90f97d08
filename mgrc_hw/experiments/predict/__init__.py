"""`mgrc predict`: a trained run's answers for new input."""
