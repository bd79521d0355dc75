"""A block becomes a tree of named, attributed spans. Touches no file or network."""
