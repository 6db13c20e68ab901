"""Giving each phrase of a long recording its words."""
