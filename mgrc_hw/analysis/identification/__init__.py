"""A delay loop's parameters and curve, from one record of its drive and its node."""
