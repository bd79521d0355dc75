"""Small helpers that several stages share: times, text, limits and files."""
