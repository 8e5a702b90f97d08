"""`mgrc chaos`, and `mgrc train-cnn`, which trains its network."""
