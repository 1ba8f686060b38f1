"""From stored predictions to scores, fits and the report. None of it needs torch."""
