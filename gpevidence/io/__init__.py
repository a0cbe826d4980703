"""Other programs' files, read and checked. Nothing is estimated here."""
