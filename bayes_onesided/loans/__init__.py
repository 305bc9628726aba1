"""Loans over time: their cash flows, their default curves, and the monitoring of new loans.

A fit with `duration=` comes in, whose discrete-time hazards say when loans end. Payoffs, default
curves and monitors go out. Read `curves.py` first.
"""
