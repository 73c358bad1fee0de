"""The HTTP server behind `labelweave serve`."""
