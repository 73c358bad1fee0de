"""A tree of label clusters, which finds a row's likeliest labels without scoring them all."""
