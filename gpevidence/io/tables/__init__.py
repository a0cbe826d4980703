"""Tables in text files: split into cells, read as numbers, dates or categories, and written."""
