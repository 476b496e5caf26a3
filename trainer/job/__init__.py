"""The Ray job: `python -m trainer`. rlweb itself never imports this package."""
