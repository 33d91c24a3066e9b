"""What CaliDist and B-score ask the language model, and their arithmetic."""
