"""Files, read, checked and written. Nothing is estimated here."""
