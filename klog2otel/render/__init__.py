"""Records become spans. Only this package spells an attribute's name or makes an id."""
