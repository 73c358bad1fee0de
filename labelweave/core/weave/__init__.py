"""The default model: a cascade whose experts, selection and thresholds are chosen out of fold."""
