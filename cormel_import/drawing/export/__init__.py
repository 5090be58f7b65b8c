"""Export graphs for other tools: GraphML, GEXF and RDF."""
