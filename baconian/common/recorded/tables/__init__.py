"""Recorded steps in a table with a row for each: a text file, Parquet or a DataFrame.

Its modules import pyarrow, so they are themselves imported only when a table is read.
"""
