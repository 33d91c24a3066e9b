"""Classifies a whole table: survey it, answer each distinct text into a journal, then write the rows."""
