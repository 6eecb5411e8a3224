"""Turning planned launches into reserved slots and Fleet requests."""
