"""From the records of one control plane, in order of time, to its incidents.

Records that lie close together in time form a *scene*. One rule for each cause looks at the scene,
takes the signs and the waits that it explains, and opens a *case* for them. Cases of one cause and
culprit that follow each other closely are merged, and a case that is serious enough is an incident.
"""
