"""Reports: Markdown with live figures, which can be frozen and downloaded."""
