"""From probabilities to answers: which rows are deferred, which labels are on, and what is reviewed."""
