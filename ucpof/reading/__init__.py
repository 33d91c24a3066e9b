"""Which of a text's words the models get, and whether they can read them. `Reader` is the way in."""
