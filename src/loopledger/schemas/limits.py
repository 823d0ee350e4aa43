"""The stated limits on input. Past them, input is refused with the limit's name."""

MAX_LINE_BYTES = 16 * 2**20
MAX_REQUEST_BYTES = 64 * 2**20  # after decompression
MAX_NESTING = 200
MAX_LABELS = 128
MAX_ID_CHARS = 1024
MAX_REJECTIONS = 100_000  # in one file, once they outnumber its good events
MAX_REQUEST_LINES = 500_000
