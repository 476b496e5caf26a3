"""Changes the settings of an Algorithm that is built, between two of its iterations."""


class CannotChange(Exception):
    """The setting would not take effect in this Algorithm, and nothing has been changed."""
