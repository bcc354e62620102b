"""The largest input that is accepted. Each limit lies well above ordinary use."""

MAX_PIXELS = 175_000_000  # per image, and just under the size at which Pillow itself refuses
MAX_IMAGE_BYTES = 1_000_000_000
MAX_CELL_LENGTH = 1_000_000  # characters
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000  # in JSON Lines, xlsx, and CSV with padded cells or uneven rows
MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked
MAX_CLASSES = 25_000
