"""The settings that a spec may hold, and the types of their values."""
