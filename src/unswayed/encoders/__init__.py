"""Images, text and table columns become features."""
