"""Checkpoints of a run, from which a later run goes on."""
