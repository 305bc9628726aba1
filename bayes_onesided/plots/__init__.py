"""Plots: labelled draws in, axes out. Importing a module here loads matplotlib, so do it late."""
