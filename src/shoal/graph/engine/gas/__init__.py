"""Gather, apply and scatter, as in GraphLab and PowerGraph, and the models that are layers over it."""
