"""Speeds as ratios, each side measured in the same run. Run nothing else meanwhile."""
