"""The graph ``NAME/motion``: tracks, speeds and events that are derived from a drive's boxes and poses.

:mod:`scenedata.motion` measures; this package names the results in RDF, and keeps them up to date.
"""
