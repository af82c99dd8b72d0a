"""Images as blobs. Goals and tools all store theirs through here, so a stored image is one that providers take."""
