"""Finds the stage that lost each failed case, estimates what a fix would win back, and advises on it."""
