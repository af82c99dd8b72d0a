"""Sessions into files and back: Wakeline's own lossless archive, and ATIF, which other tools share.

`exporting` and `importing` talk to the log, and `files` to the disk. The rest only converts and checks.
"""
