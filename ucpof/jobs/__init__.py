"""Classifies a whole table: scan it, answer each distinct text into a journal, then write the rows."""
