"""A SPARQL 1.1 endpoint, such as Virtuoso: publishing a store to it, and reading it in a store's place."""
