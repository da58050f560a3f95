"""Discrimination, calibration, net benefit, intervals and pooling."""
