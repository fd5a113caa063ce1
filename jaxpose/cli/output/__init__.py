"""Checking, printing and writing the commands' outputs."""
