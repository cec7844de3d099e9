"""Passes that make a program smaller or plainer, and keep its results."""
