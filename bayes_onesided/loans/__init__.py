"""Loans over time: their cash flows, their default curves, and watching new ones."""
