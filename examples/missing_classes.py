"""A downstream app that knows nothing of scenekg but its SPARQL endpoint. It needs only SPARQLWrapper.

    python examples/missing_classes.py http://127.0.0.1:8000/sparql --min-probability 0.3

It lists, for each sequence, the classes that a stored run thinks were overlooked.
"""

import argparse

from SPARQLWrapper import JSON, SPARQLWrapper

QUERY = """
PREFIX dso: <https://w3id.org/scenekg/dso#>
PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
SELECT ?sequence ?missing (COUNT(DISTINCT ?frame) AS ?frames) (MAX(?probability) AS ?highest)
WHERE {
  ?prediction rdf:predicate dso:includesType ; dso:probability ?probability ;
    rdf:subject ?frame ; rdf:object ?class .
  FILTER (?probability >= %f)
  ?frame dso:isPartOf ?drive .
  ?drive rdfs:label ?sequence .
  ?class rdfs:label ?missing .
}
GROUP BY ?drive ?sequence ?missing
ORDER BY DESC(?highest) ?sequence ?missing
LIMIT %d
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="List the classes that were probably overlooked.")
    parser.add_argument("endpoint", help="such as http://127.0.0.1:8000/sparql")
    parser.add_argument("--min-probability", type=float, default=0.5)
    parser.add_argument("--limit", type=int, default=20)
    options = parser.parse_args()

    client = SPARQLWrapper(options.endpoint, returnFormat=JSON)
    client.setQuery(QUERY % (options.min_probability, options.limit))
    for binding in client.queryAndConvert()["results"]["bindings"]:
        row = {name: term["value"] for name, term in binding.items()}
        highest = float(row["highest"])
        print(f"{row['sequence']}: {row['missing']}, up to {highest:.0%} (frames: {row['frames']})")


if __name__ == "__main__":
    main()
