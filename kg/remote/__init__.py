"""A SPARQL 1.1 store on another machine: publishing to it, and reading from it."""
