"""Joins the stages: sources in, finished traces out."""
