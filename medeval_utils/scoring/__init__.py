"""From a table of predictions to the metrics table. No torch."""
