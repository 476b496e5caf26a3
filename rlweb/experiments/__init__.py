"""The spec editor and the presets."""
