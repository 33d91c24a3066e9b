"""A classifier apart from the texts that it was trained on: its encoder, head and calibration."""
