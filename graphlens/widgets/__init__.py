"""The explorer and its parts. Python holds the logic and writes the HTML; JavaScript does what must be instant."""
