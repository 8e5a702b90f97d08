"""Data files as labs save them, read into signals and labelled cases."""
