"""Recorded steps: reading and checking them, the spaces that they imply, and parts of them.

`episode_files` is the way in. It reads arrays through `array_files`, and tables through `tables`.
"""
