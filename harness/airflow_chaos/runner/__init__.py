"""Lanes, the clock, and the course of a scenario."""
