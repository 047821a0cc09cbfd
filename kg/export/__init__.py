"""The store's contents in other forms: the learners' export, RDF dumps and statistics."""
