"""Drive a superred optimizer against a harmgauge model."""
