"""Files and data frames in, data sets out. Nothing that reads data imports torch."""
