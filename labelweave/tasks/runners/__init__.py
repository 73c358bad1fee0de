"""The runners that a job hands its tasks to, with their checkpoints and time limits."""
