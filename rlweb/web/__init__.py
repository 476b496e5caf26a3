"""What every app's pages and routes share."""
