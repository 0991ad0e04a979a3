"""A network's maps: placing them in their images, judging them against lesions, and writing them to files."""
