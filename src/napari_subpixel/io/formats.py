"""The suffixes that are read, and how a reader refuses a file."""

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".ser")
STACK_SUFFIXES = (*TIFF_SUFFIXES, *VIDEO_SUFFIXES, ".gif")


class Unreadable(ValueError):
    """A reader's own reason, which completes "Cannot read NAME: ..."."""
