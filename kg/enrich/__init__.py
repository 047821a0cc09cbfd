"""Addresses and map features from OpenStreetMap, in a graph of their own.

``extract`` reads a file around the frames, ``nearby`` measures what is near which frame, and ``nominatim``
asks a server. ``surroundings`` keeps and merges those results, and ``triples`` runs the rules on them.
"""
