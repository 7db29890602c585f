"""Figures, printed tables and sentences. They show estimates, and never make them."""
