"""Multiscale kernel locally penalised discriminant analysis."""
