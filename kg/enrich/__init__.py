"""Adding to a loaded dataset: addresses and map features from OpenStreetMap, and a user's own rules.

``opl`` and ``extract`` read an OSM extract (a map file), ``nearby`` measures what is near each frame, and
``nominatim`` asks a geocoder. Their results are ``surroundings``, which ``triples`` writes as the graph
``<dataset>/osm``. ``dataset`` runs those steps. ``user_rules`` runs CONSTRUCT rules on all datasets.
"""
