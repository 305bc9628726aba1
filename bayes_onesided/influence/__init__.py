"""From draws to scores and weights: arrays in, arrays out."""
