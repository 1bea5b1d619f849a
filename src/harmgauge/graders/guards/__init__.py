"""Guard models: classifiers that are trained to say whether a turn breaks their policy."""
