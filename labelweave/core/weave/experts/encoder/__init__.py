"""The expert that reads texts through a frozen pretrained encoder, and the heads that it fits on it."""
