"""How much the server takes on. Each limit is listed in docs/serving.md."""

BODY_BYTES = 4 * 2**20
BODY_SECONDS = 10.0
ROWS = 1000
# A model that scores thousands of labels for each row takes fewer rows at once.
SCORES = 2_000_000

# Requests in progress, and the sum of their bodies. Past either, the server is overloaded.
OPEN_REQUESTS = 256
OPEN_BYTES = 16 * 2**20
