"""Reads labels out of tables: labelled rows, lists of labels, choices and the random slice."""
