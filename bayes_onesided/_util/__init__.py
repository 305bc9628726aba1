"""Plumbing: arrays, parallel work, display, checks and seeds."""
