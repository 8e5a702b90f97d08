"""`mgrc run`: acquire, train and test."""
