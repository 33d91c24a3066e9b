"""What is in texts that nobody has labelled: `discover` proposes labels, and `trends` watches answers."""
