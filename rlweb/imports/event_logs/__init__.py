"""Imports TensorBoard's event files, such as those of Stable-Baselines3 and CleanRL."""
