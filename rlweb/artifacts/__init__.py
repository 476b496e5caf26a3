"""Stores checkpoints, replay buffers, exports, replays and code, in the data folder or on S3."""
